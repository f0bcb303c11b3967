#!/usr/bin/env bash
# A recogniser from your own recordings.
#
# usage: run.sh --corpus PATH [flags]
#   --corpus PATH           a folder of audio with transcripts, a manifest, or a Kaldi data dir
#   --init MODEL            go on from this model folder: --corpus is then only the new speech
#   --align-only true       only time the words and phones of --corpus, into aligned/
#   --test PATH             a test set in any of those forms (default: part of the corpus)
#   --lexicon FILE          pronunciations (default: words are spelled with letters)
#   --spelling-rules FILE   digraphs, marks to ignore, and punctuation that is a letter
#   --language CODE         the language in which numbers in digits are spoken, such as en
#   --lm ARPA               the test set's LM (default: a trigram of the transcripts)
#   --extra-text FILE       more text for the LM, a sentence a line; may be repeated
#   --vocabulary FILE       more words to recognise; may be repeated
#   --tiers NAME,NAME       the tiers of TextGrids or ELAN files that hold the speech
#   --transcript-ending END what follows the audio's name in its transcript's, such as .eaf
#   --speaker-characters N  the speaker is the first N characters of the audio's name
#   --encoding NAME         the transcripts' encoding (default: utf-8)
#   --allow-commands false  refuse commands in a wav.scp
#   --import-config FILE    any other options of import-corpus, such as --max-dropped

recipe=$(dirname -- "${BASH_SOURCE[0]}")
root=$recipe/../..
. "$root/utils/recipe.sh"
corpus='' init='' test='' lexicon='' lm='' extra_text=() vocabulary=()
spelling_rules='' language='' encoding='' allow_commands='' import_config=''
tiers='' transcript_ending='' speaker_characters='' align_only=false
. "$root/utils/parse_options.sh"
start_recipe "$@"
. "$recipe/local/flags.sh"

# utils/recipe.sh declares the common flags, and describes the variables that the stages use.

if stage 0 "Data"; then
  [ -n "$corpus" ] || die "Name your recordings with --corpus PATH. See --help."
  asrtrain import-corpus ${import[@]+"${import[@]}"} "$corpus" "$data/all"
  find_speech
  if [ "$speech" != "$data/all" ]; then
    asrtrain segment-data "${jobs[@]}" ${lexicon:+--lexicon "$lexicon"} \
      ${allow_commands:+"--allow-commands=$allow_commands"} "${init:-none}" "$data/all" "$speech"
  elif has_long_utterance "$speech"; then
    echo "Utterances over a minute long stay whole here. A new --work-dir would cut them." >&2
  fi
  if [ -n "$test" ]; then
    asrtrain import-corpus ${import[@]+"${import[@]}"} --test-for "$data/all" "$test" "$data/test"
    asrtrain split-data ${seed:+--seed "$seed"} "$speech" "$data/train" "$data/cv"
  elif ! $align_only; then
    asrtrain split-data ${seed:+--seed "$seed"} "$speech" "$data/train_and_cv" "$data/test"
    asrtrain split-data ${seed:+--seed "$seed"} "$data/train_and_cv" "$data/train" "$data/cv"
  fi
fi

if [ -n "$init" ]; then
  . "$recipe/local/from_model.sh"
  exit
elif $align_only; then
  . "$recipe/local/align_only.sh"
  exit
fi

if stage 1 "Filterbank features"; then
  import_pretrained_models
  asrtrain make-fbank --config "$fbank_config" "${jobs[@]}" ${seed:+--seed "$seed"} "$data/train"
  for part in cv test; do # at the sample rate of the training set
    asrtrain make-fbank --config "$data/train/feats.conf" "${jobs[@]}" ${seed:+--seed "$seed"} \
      "$data/$part"
  done
fi

if stage 2 "Lexicon and language models"; then
  if [ -n "$rescore_lm" ] && [ -z "$lm" ]; then
    asrtrain import-lm "$rescore_lm" "$exp/pretrained_lm"
    logged "$python" -P -X utf8 -m asrtrain.lang.borrowed_words \
      "$exp/pretrained_lm/common_words.txt" "$data/train" "$data/lm/borrowed_words.txt"
    [ ! -s "$data/lm/borrowed_words.txt" ] || vocabulary+=("$data/lm/borrowed_words.txt")
  fi
  list_extra_words
  asrtrain prepare-lang ${lexicon:+--lexicon "$lexicon"} ${lm:+--lm "$lm"} \
    ${lang_words[@]+"${lang_words[@]}"} "$data/train" "$data/cv" "$data/lang"
  # The weights are tuned with an LM that has not seen the text of cv.
  asrtrain train-lm --cv "$data/cv" "$data/train" ${lm_extras[@]+"${lm_extras[@]}"} \
    "$data/lm/cv.arpa"
  if [ -n "$lm" ]; then
    copy_lm "$lm" "$data/lm/test.arpa"
  else
    asrtrain train-lm "$data/train" "$data/cv" ${lm_extras[@]+"${lm_extras[@]}"} \
      "$data/lm/test.arpa"
  fi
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
  asrtrain train-rnnlm --config "$rnnlm_config" "${training[@]}" \
    "$data/train" ${extra_text[@]+"${extra_text[@]}"} "$data/cv" "$dir"
  rescore_best "$dir" "$dir"
fi

if stage 11 "Rescoring with a pretrained language model" rescore-lm; then
  rescore_with_pretrained_lm
fi

if stage 12 "Model folder and report"; then
  export_best "$work_dir/model"
  find_scored_experiments
  asrtrain report --output "$work_dir/report.html" --title "Custom recipe" "${scored[@]}"
fi

finish_recipe "On the test set" "Add --extra-text FILE to teach it more words and phrases"
