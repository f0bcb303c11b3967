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

if stage 0 "Data"; then
  [ -n "$corpus" ] || corpus=$(cat "$data/local/last_corpus" 2>/dev/null) || true
  if [ ! -e "$corpus" ]; then
    corpus=$data/local/an4
    run_local download.py "$corpus"
  fi
  run_local prepare.py "$corpus" "$data/local"
  import_data "$data/local/train" "$data/local/test"
fi

if stage 1 "Filterbank features"; then
  make_features
fi

if stage 2 "Lexicon and language model"; then
  make_lang --lexicon "$data/local/lexicon.txt"
  use_lm "$data/local/lm.arpa" test
  use_lm "$data/local/lm.arpa" cv # it is flat, and has seen no text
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
  if $with_trigram; then
    decode_with_trigram
  fi
fi

if stage 10 "CTC model" with-ctc; then
  train_and_decode_ctc
fi

if stage 11 "Rescoring with a recurrent language model" with-rnnlm; then
  train_rnnlm_and_rescore
fi

if stage 12 "Model folder and report"; then
  export_model
  make_report "AN4"
fi

finish_recipe "On AN4's test set, with its flat LM" \
  "Add --with-trigram true to decode with an LM of the transcripts"
