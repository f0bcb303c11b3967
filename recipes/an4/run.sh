#!/usr/bin/env bash
# CMU AN4: 42 minutes of spelled names, numbers and dates, with its own lexicon and flat LM.
#
# usage: run.sh [flags]
#   --corpus DIR            a copy of AN4 (default: the one used last, or else it is downloaded)
#   --with-trigram true     also decode with a trigram of the transcripts, as decode_test_trigram

recipe=$(dirname -- "${BASH_SOURCE[0]}")
root=$recipe/../..
. "$root/utils/recipe.sh"
corpus=
with_trigram=false
. "$root/utils/parse_options.sh"
start_recipe "$@"
require_paths corpus

# utils/recipe.sh declares the common flags, and describes the variables that the stages use.

if stage 0 "Data"; then
  [ -n "$corpus" ] || corpus=$(cat "$data/local/last_corpus" 2>/dev/null) || true
  if [ ! -e "$corpus" ]; then
    corpus=$data/local/an4
    run_local download.py "$corpus"
  fi
  run_local prepare.py "$corpus" "$data/local"
  asrtrain import-corpus "$data/local/train" "$data/all"
  asrtrain import-corpus --test-for "$data/all" "$data/local/test" "$data/test"
  asrtrain split-data ${seed:+--seed "$seed"} "$data/all" "$data/train" "$data/cv"
fi

if stage 1 "Filterbank features"; then
  import_pretrained_models
  asrtrain make-fbank --config "$fbank_config" "${jobs[@]}" ${seed:+--seed "$seed"} "$data/train"
  for part in cv test; do # at the sample rate of the training set
    asrtrain make-fbank --config "$data/train/feats.conf" "${jobs[@]}" ${seed:+--seed "$seed"} \
      "$data/$part"
  done
fi

if stage 2 "Lexicon and language model"; then
  asrtrain prepare-lang --lexicon "$data/local/lexicon.txt" "$data/train" "$data/cv" "$data/lang"
  copy_lm "$data/local/lm.arpa" "$data/lm/test.arpa"
  copy_lm "$data/local/lm.arpa" "$data/lm/cv.arpa" # it is flat, and has seen no text
fi

if stage 3 "Monophone GMM-HMM, from a flat start"; then
  asrtrain train-mono --config "$mono_config" "${jobs[@]}" ${seed:+--seed "$seed"} \
    "$data/train" "$data/lang" "$exp/mono"
fi

if stage 4 "Triphone GMM-HMM and its alignments"; then
  asrtrain train-tri --config "$tri_config" "${jobs[@]}" ${seed:+--seed "$seed"} \
    "$data/train" "$data/lang" "$exp/mono" "$exp/tri"
  asrtrain align "${jobs[@]}" "$data/lang" "$exp/tri" "$data/train" "$data/cv" "$exp/tri_ali"
fi

if stage 5 "Decoding graphs"; then
  asrtrain make-graph "$graph_flag" "$data/lang" "$data/lm/test.arpa" "$exp/tri" "$exp/tri/graph"
  asrtrain make-graph "$graph_flag" "$data/lang" "$data/lm/cv.arpa" "$exp/tri" "$exp/tri/graph_cv"
  if $with_gmm_decode; then
    decode_and_score "$exp/tri" "$exp/tri/graph_cv" "$exp/tri/graph"
    record_result first "$exp/tri/decode_test" "$exp/tri/graph/HCLG.fst"
  fi
fi

if stage 6 "States of a pretrained encoder" encoder; then
  asrtrain import-encoder --layer "$encoder_layer" "$encoder" "$feats/pretrained"
  for part in train cv test; do
    asrtrain make-feats "${jobs[@]}" "$feats/pretrained" "$data/$part" "$feats/$part"
  done
fi

if stage 6 "Pretraining by autoencoders" with-pretrain; then
  asrtrain pretrain --config "$pretrain_config" "${training[@]}" \
    "$feats/train" "$feats/cv" "$exp/pretrain"
fi

if stage 7 "Network"; then
  asrtrain train-dnn --config "$dnn_config" "${training[@]}" ${pretrained:+--init "$pretrained"} \
    "$feats/train" "$feats/cv" "$exp/tri_ali" "$dnn"
fi

if stage 8 "Realignment by the network, and a second network" with-realign; then
  asrtrain align "${jobs[@]}" "$data/lang" "$dnn" "$feats/train" "$feats/cv" "${dnn}_ali"
  asrtrain train-dnn --config "$dnn_config" "${training[@]}" ${pretrained:+--init "$pretrained"} \
    "$feats/train" "$feats/cv" "${dnn}_ali" "$final"
fi

if stage 9 "Decoding, with weights chosen on held-out speakers"; then
  for dir in "${networks[@]}"; do
    asrtrain decode --config "$decode_config" "${jobs[@]}" \
      "$exp/tri/graph_cv" "$dir" "$feats/cv" "$dir/decode_cv"
    asrtrain tune-weights "$dir/decode_cv" "$data/cv/text"
    asrtrain decode --config "$decode_config" --config "$dir/decode_cv/weights.conf" "${jobs[@]}" \
      "$exp/tri/graph" "$dir" "$feats/test" "$dir/decode_test"
    asrtrain score --details "$dir/decode_test/scoring" "$data/test/text" "$dir/decode_test/text"
    record_result last "$dir/decode_test" "$exp/tri/graph/HCLG.fst"
  done
  if $with_trigram; then
    asrtrain train-lm --cv "$data/cv" "$data/train" "$data/lm/cv_trigram.arpa"
    asrtrain train-lm "$data/train" "$data/cv" "$data/lm/test_trigram.arpa"
    graph=$exp/tri/graph_trigram cv_graph=$exp/tri/graph_cv_trigram
    asrtrain make-graph "$graph_flag" "$data/lang" "$data/lm/test_trigram.arpa" "$exp/tri" "$graph"
    asrtrain make-graph "$graph_flag" "$data/lang" "$data/lm/cv_trigram.arpa" "$exp/tri" "$cv_graph"
    for dir in "${networks[@]}"; do
      decode_and_score "$dir" "$cv_graph" "$graph" "$dir" _trigram
      record_result first "$dir/decode_test_trigram" "$graph/HCLG.fst"
    done
  fi
fi

if stage 10 "CTC sequence training" with-ctc; then
  dir=$exp/ctc
  asrtrain train-ctc --config "$ctc_config" "${training[@]}" --lang "$data/lang" --init "$final" \
    "$feats/train" "$feats/cv" "$dir"
  score_with_own_graphs "$dir"
fi

if stage 10 "Sequence training by LF-MMI" with-chain; then
  dir=$exp/chain
  asrtrain build-chain-tree "$data/train" "$data/lang" "$exp/tri_ali" "$exp/chain_tree"
  asrtrain train-chain --config "$chain_config" "${training[@]}" --init "$final" \
    "$feats/train" "$feats/cv" "$exp/tri_ali" "$exp/chain_tree" "$dir"
  score_with_own_graphs "$dir"
fi

if stage 11 "Rescoring with a recurrent language model" with-rnnlm; then
  dir=$exp/rnnlm
  asrtrain train-rnnlm --config "$rnnlm_config" "${training[@]}" "$data/train" "$data/cv" "$dir"
  rescore_best "$dir" "$dir"
fi

if stage 11 "Rescoring with a pretrained language model" rescore-lm; then
  rescore_with_pretrained_lm
fi

if stage 12 "Model folder and report"; then
  export_best "$work_dir/model"
  find_scored_experiments
  asrtrain report --output "$work_dir/report.html" --title "AN4" "${scored[@]}"
fi

finish_recipe "On AN4's test set, with its flat LM" \
  "Add --with-trigram true to decode with an LM of the transcripts"
