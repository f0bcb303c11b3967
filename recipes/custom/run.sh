#!/usr/bin/env bash
# A recogniser from your own recordings.
#
# usage: run.sh --corpus PATH [flags]
#   --corpus PATH           a folder of audio with transcripts, a manifest, or a Kaldi data dir
#   --test PATH             a test set in any of those forms (default: part of the corpus)
#   --lexicon FILE          pronunciations (default: words are spelled with letters)
#   --lm ARPA               the test set's LM (default: a trigram of the transcripts)
#   --extra-text FILE       more text for the LM, a sentence a line; may be repeated
#   --vocabulary FILE       more words to recognise; may be repeated
#   --encoding NAME         the transcripts' encoding (default: utf-8)
#   --allow-commands false  refuse commands in a wav.scp
#   --import-config FILE    any other options of import-corpus, such as --max-dropped

recipe=$(dirname -- "${BASH_SOURCE[0]}")
root=$recipe/../..
. "$root/utils/recipe.sh"
corpus='' test='' lexicon='' lm='' extra_text=() vocabulary=()
encoding='' allow_commands='' import_config=''
. "$root/utils/parse_options.sh"
start_recipe "$@"
require_paths corpus test lexicon lm extra_text vocabulary import_config

if stage 0 "Data"; then
  [ -n "$corpus" ] || die "Name your recordings with --corpus PATH. See --help."
  import_data "$corpus" "$test" ${import_config:+--config "$import_config"} \
    ${encoding:+--encoding "$encoding"} ${allow_commands:+"--allow-commands=$allow_commands"}
fi

if stage 1 "Filterbank features"; then
  make_features
fi

if stage 2 "Lexicon and language models"; then
  make_lang ${lexicon:+--lexicon "$lexicon"} ${lm:+--lm "$lm"}
  train_lm cv --cv "$data/cv" "$data/train"
  if [ -n "$lm" ]; then use_lm "$lm" test; else train_lm test "$data/train" "$data/cv"; fi
fi

if stage 3 "Monophone GMM-HMM, from a flat start"; then
  train_monophones
fi

if stage 4 "Triphone GMM-HMM and its alignments"; then
  train_triphones
fi

if stage 5 "Decoding graphs"; then
  make_graphs
fi

if stage 6 "Pretraining by autoencoders" with-pretrain; then
  pretrain_layers
fi

if stage 7 "Network"; then
  train_network "$exp/tri_ali" "$dnn"
fi

if stage 8 "Realignment by the network, and a second network" with-realign; then
  realign_and_train
fi

if stage 9 "Decoding, with weights chosen on held-out speakers"; then
  decode_networks
fi

if stage 10 "CTC model" with-ctc; then
  train_and_decode_ctc
fi

if stage 11 "Rescoring with a recurrent language model" with-rnnlm; then
  train_rnnlm_and_rescore
fi

if stage 12 "Model folder and report"; then
  export_model
  make_report "Custom recipe"
fi

finish_recipe "On the test set" "Add --extra-text FILE to teach it more words and phrases"
