# shellcheck shell=bash
# shellcheck disable=SC2034,SC2154  # variables pass between run.sh and the files that it sources
# The stages of run.sh --init after stage 0. The model stands in for the GMMs.

feats=$data/feats lang=$exp/words/lang
cv_lm=$exp/words_cv/lm.arpa.gz test_lm=$exp/words/lm.arpa.gz
graph_of() { echo "$exp/words/graph"; }
cv_graph_of() { echo "$exp/words_cv/graph"; }
tokens=$init/network/tokens.txt # only a CTC model has them
if [ -d "$init/rnnlm" ] || [ -d "$init/pretrained_lm" ]; then rescorings=("$exp/rescored"); fi
if [ "$dnn_config" = "$(default_conf dnn.conf)" ]; then
  dnn_config=$(default_conf dnn_init.conf)
fi

if stage 1 "The features that the model takes"; then
  for part in train cv test; do
    asrtrain make-feats "${jobs[@]}" "$init" "$data/$part" "$feats/$part"
  done
fi

if stage 2 "The model with the new words and text"; then
  words=(${lexicon:+--lexicon "$lexicon"} ${language:+--language "$language"} --add-text "$data/train")
  for file in ${extra_text[@]+"${extra_text[@]}"}; do words+=(--add-text "$file"); done
  for file in ${vocabulary[@]+"${vocabulary[@]}"}; do words+=(--vocabulary "$file"); done
  # The weights are tuned with an LM that has not seen the text of cv.
  asrtrain update-vocabulary "${words[@]}" "$init" "$exp/words_cv"
  asrtrain update-vocabulary "${words[@]}" --add-text "$data/cv" "$init" "$exp/words"
fi

if [ ! -f "$tokens" ] && stage 4 "Alignment by the model"; then
  asrtrain align "${jobs[@]}" "$lang" "$init" "$feats/train" "$feats/cv" "$exp/init_ali"
fi

if stage 7 "The network, trained on"; then
  training+=(--config "$dnn_config" --init "$init")
  if [ -f "$tokens" ]; then
    if grep -q phones "$init/network/ctc.json"; then training+=(--lang "$lang"); fi
    asrtrain train-ctc "${training[@]}" --tokens "$tokens" "$feats/train" "$feats/cv" "$dnn"
  elif [ -f "$init/network/chain.json" ]; then
    asrtrain train-chain "${training[@]}" \
      "$feats/train" "$feats/cv" "$exp/init_ali" "$init/network" "$dnn"
  else
    asrtrain train-dnn "${training[@]}" "$feats/train" "$feats/cv" "$exp/init_ali" "$dnn"
  fi
fi

if stage 9 "The old model and the new, on the same held-out speech"; then
  decode_and_score "$init" "$init/graph" "$init/graph" "$exp/old_model"
  record_result last "$exp/old_model/decode_test" "$exp/words/graph/HCLG.fst"
  decode_and_score "$dnn" "$exp/words_cv/graph" "$exp/words/graph"
  record_result last "$dnn/decode_test" "$exp/words/graph/HCLG.fst"
  asrtrain compare "$data/test/text" "$exp/old_model/decode_test" "$dnn/decode_test"
fi

if [ ${#rescorings[@]} -gt 0 ] && stage 11 "Rescoring with the model's language models"; then
  models=(none)
  if [ -d "$init/rnnlm" ]; then models=("$init/rnnlm"); fi
  if [ -d "$init/pretrained_lm" ]; then models+=(--pretrained-lm "$init/pretrained_lm"); fi
  rescore_best "$exp/rescored" "${models[@]}"
fi

if stage 12 "Model folder and report"; then
  export_best "$work_dir/model"
  find_scored_experiments
  asrtrain report --output "$work_dir/report.html" --title "From $init" "${scored[@]}"
fi

finish_recipe "On the test set" \
  "Correct more transcripts, and run with --init $work_dir/model and a new --work-dir"
