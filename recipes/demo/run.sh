#!/usr/bin/env bash
# Every stage, on a small corpus of synthetic speech that is made on the spot.
#
# usage: run.sh [flags]

recipe=$(dirname -- "${BASH_SOURCE[0]}")
root=$recipe/../..
. "$root/utils/recipe.sh"
. "$root/utils/parse_options.sh"
start_recipe "$@"

if stage 0 "Synthetic speech"; then
  run_local prepare.py "$data/local"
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
fi

if stage 10 "CTC model" with-ctc; then
  train_and_decode_ctc
fi

if stage 11 "Rescoring with a recurrent language model" with-rnnlm; then
  train_rnnlm_and_rescore
fi

if stage 12 "Model folder and report"; then
  export_model
  make_report "Demo, on synthetic speech"
fi

finish_recipe "On synthetic speech, which is far easier than real speech" \
  "Run the an4 recipe on real speech, or the custom recipe on your own recordings"
