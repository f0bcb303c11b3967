# shellcheck shell=bash
# shellcheck disable=SC2154  # recipe.sh sets the flags and names the directories
# The stages that all recipes share. Each command skips its work when its output is current.
#
# They start from what a recipe's own stages 0 and 2 leave in $data: the data dirs train, cv and
# test, the lang dir, lm/test.arpa, and lm/cv.arpa, an LM that has not seen the text of cv.

# import_data CORPUS TEST [OPTION...]: train, cv and test. An empty TEST is held out of the corpus.
import_data() {
  local rest=$data/all
  asrtrain import-corpus "${@:3}" "$1" "$data/all"
  if [ -n "$2" ]; then
    asrtrain import-corpus "${@:3}" --test-for "$data/all" "$2" "$data/test"
  else
    rest=$data/train_and_cv
    asrtrain split-data ${seed:+--seed "$seed"} "$data/all" "$rest" "$data/test"
  fi
  asrtrain split-data ${seed:+--seed "$seed"} "$rest" "$data/train" "$data/cv"
}

# The training set settles the sample rate, and the other sets follow it.
make_features() {
  local options=("${jobs[@]}" ${seed:+--seed "$seed"})
  asrtrain make-fbank --config "$fbank_config" "${options[@]}" "$data/train"
  asrtrain make-fbank --config "$data/train/feats.conf" "${options[@]}" "$data/cv"
  asrtrain make-fbank --config "$data/train/feats.conf" "${options[@]}" "$data/test"
}

# make_lang [OPTION...]
make_lang() {
  local file options=("$@")
  for file in ${vocabulary[@]+"${vocabulary[@]}"} ${extra_text[@]+"${extra_text[@]}"}; do
    options+=(--vocabulary "$file")
  done
  asrtrain prepare-lang ${options[@]+"${options[@]}"} "$data/train" "$data/cv" "$data/lang"
}

# train_lm NAME [OPTION...] TEXT...: lm/NAME.arpa, with the user's extra text and words too.
train_lm() {
  local file arguments=("${@:2}" ${extra_text[@]+"${extra_text[@]}"})
  for file in ${vocabulary[@]+"${vocabulary[@]}"}; do
    arguments+=(--vocabulary "$file")
  done
  asrtrain train-lm "${arguments[@]}" "$data/lm/$1.arpa"
}

# use_lm ARPA test|cv: a ready-made LM, plain or gzipped.
use_lm() {
  mkdir -p "$data/lm"
  gzip -dcf <"$1" >"$data/lm/.$2.arpa.partial"
  mv "$data/lm/.$2.arpa.partial" "$data/lm/$2.arpa"
}

train_monophones() {
  asrtrain train-mono --config "$mono_config" "${jobs[@]}" ${seed:+--seed "$seed"} \
    "$data/train" "$data/lang" "$exp/mono"
}

train_triphones() {
  asrtrain train-tri --config "$tri_config" "${jobs[@]}" ${seed:+--seed "$seed"} \
    "$data/train" "$data/lang" "$exp/mono" "$exp/tri"
  align_with "$exp/tri"
}

# align_with EXP: alignments of train and cv, in EXP_ali.
align_with() {
  asrtrain align "${jobs[@]}" "$data/lang" "$1" "$data/train" "$data/cv" "$1_ali"
}

# make_graphs_for EXP [CONDITION]: one for the test set and one for cv.
make_graphs_for() {
  asrtrain make-graph "$data/lang" "$data/lm/test${2:-}.arpa" "$1" "$1/graph${2:-}"
  asrtrain make-graph "$data/lang" "$data/lm/cv${2:-}.arpa" "$1" "$1/graph_cv${2:-}"
}

make_graphs() {
  make_graphs_for "$exp/tri"
  if $with_gmm_decode; then
    tune_and_test first "$exp/tri" "$exp/tri"
  fi
}

pretrain_layers() {
  asrtrain pretrain --config "$pretrain_config" "${training[@]}" \
    "$data/train" "$data/cv" "$exp/pretrain"
}

# train_network ALI EXP
train_network() {
  local options=("${training[@]}")
  if $with_pretrain; then options+=(--init "$exp/pretrain"); fi
  asrtrain train-dnn --config "$dnn_config" "${options[@]}" "$data/train" "$data/cv" "$1" "$2"
}

realign_and_train() {
  align_with "$dnn"
  train_network "${dnn}_ali" "$final"
}

# decode_networks [CONDITION]
decode_networks() {
  local place=last
  [ $# -eq 0 ] || place=first
  tune_and_test "$place" "$dnn" "$exp/tri" "${1:-}"
  if $with_realign; then
    tune_and_test "$place" "$final" "$exp/tri" "${1:-}"
  fi
}

decode_with_trigram() {
  train_lm cv_trigram --cv "$data/cv" "$data/train"
  train_lm test_trigram "$data/train" "$data/cv"
  make_graphs_for "$exp/tri" _trigram
  decode_networks _trigram
}

train_and_decode_ctc() {
  asrtrain train-ctc --config "$ctc_config" "${training[@]}" --lang "$data/lang" --init "$final" \
    "$data/train" "$data/cv" "$exp/ctc"
  make_graphs_for "$exp/ctc"
  tune_and_test first "$exp/ctc" "$exp/ctc"
}

train_rnnlm_and_rescore() {
  local rnnlm=$exp/rnnlm
  asrtrain train-rnnlm --config "$rnnlm_config" "${training[@]}" \
    "$data/train" ${extra_text[@]+"${extra_text[@]}"} "$data/cv" "$rnnlm"
  asrtrain rescore --config "$final/decode_cv/weights.conf" --tune "$data/cv/text" \
    "$final/decode_cv" "$data/lm/cv.arpa" "$rnnlm" "$rnnlm/decode_cv"
  asrtrain rescore --config "$rnnlm/decode_cv/weights.conf" \
    "$final/decode_test" "$data/lm/test.arpa" "$rnnlm" "$rnnlm/decode_test"
  score_test last "$rnnlm/decode_test" "$rnnlm/model.safetensors" "$final/model.safetensors" \
    "$final/decode_test/text"
}

export_model() {
  asrtrain export-model --config "$decode_config" --config "$final/decode_cv/weights.conf" \
    "$final" "$exp/tri/graph" "$data/lang" "$data/lm/test.arpa" "$data/train" "$work_dir/model"
}

# tune_and_test first|last EXP GRAPHS [CONDITION]: choose the weights on cv, decode the test set
# with a graph under GRAPHS, and put its score first or last in RESULTS. A CONDITION such as
# _trigram ends the graph and decode names.
tune_and_test() {
  local graph=$3/graph${4:-} cv_graph=$3/graph_cv${4:-}
  local cv=$2/decode_cv${4:-} test=$2/decode_test${4:-}
  asrtrain decode --config "$decode_config" "${jobs[@]}" "$cv_graph" "$2" "$data/cv" "$cv"
  asrtrain tune-weights "$cv" "$data/cv/text"
  asrtrain decode --config "$decode_config" --config "$cv/weights.conf" "${jobs[@]}" \
    "$graph" "$2" "$data/test" "$test"
  score_test "$1" "$test" "$2/model.safetensors" "$2/final.mdl" "$graph/HCLG.fst"
}

# score_test first|last DECODE FILE...: its line stays in RESULTS until any of the FILEs changes.
score_test() {
  asrtrain score --details "$2/scoring" "$data/test/text" "$2/text"
  record_result "$@"
}

# make_report TITLE: one page about every system in RESULTS.
make_report() {
  find_scored_experiments
  asrtrain report --output "$work_dir/report.html" --title "$1" "${scored[@]}"
}
