# shellcheck shell=bash
# shellcheck disable=SC2034,SC2154  # variables pass between run.sh and the files that it sources
# Scoring a run's systems, choosing among them on held-out speakers, rescoring and exporting.
# recipe.sh sources this file.

name_systems() {
  lang=$data/lang cv_lm=$data/lm/cv.arpa test_lm=$data/lm/test.arpa
  # The first of equals wins.
  first_passes=("$final") rescorings=()
  if $with_realign; then first_passes+=("$dnn"); fi
  if $with_chain; then first_passes+=("$exp/chain"); fi
  if $with_ctc; then first_passes+=("$exp/ctc"); fi
  if $with_gmm_decode; then first_passes+=("$exp/tri"); fi
  if $with_rnnlm; then rescorings+=("$exp/rnnlm"); fi
  if [ -n "$rescore_lm" ]; then rescorings+=("$exp/rescored"); fi
}

# graph_of DIR, cv_graph_of DIR, feats_of DIR: what a first pass decodes with.
graph_of() {
  case $1 in
    "$dnn") echo "$exp/tri/graph" ;; # even if --dnn-config is named chain.conf
    "$exp/ctc" | "$exp/chain") echo "$1/graph" ;;
    *) echo "$exp/tri/graph" ;;
  esac
}
cv_graph_of() {
  echo "$(graph_of "$1")_cv"
}
feats_of() {
  if [ "$1" = "$exp/tri" ]; then echo "$data"; else echo "$feats"; fi
}

# decode_and_score MODEL CV_GRAPH TEST_GRAPH [DIR [SUFFIX]]: stage 9's commands, for another system.
# It writes decode_cvSUFFIX and decode_testSUFFIX in DIR, which by default is MODEL.
decode_and_score() {
  local cv=${4:-$1}/decode_cv${5:-} test=${4:-$1}/decode_test${5:-}
  asrtrain decode --config "$decode_config" "${jobs[@]}" "$2" "$1" "$(feats_of "$1")/cv" "$cv"
  asrtrain tune-weights "$cv" "$data/cv/text"
  asrtrain decode --config "$decode_config" --config "$cv/weights.conf" "${jobs[@]}" \
    "$3" "$1" "$(feats_of "$1")/test" "$test"
  asrtrain score --details "$test/scoring" "$data/test/text" "$test/text"
}

# score_with_own_graphs MODEL: stages 5 and 9, for a model whose units are not the GMM's.
score_with_own_graphs() {
  asrtrain make-graph "$graph_flag" "$lang" "$test_lm" "$1" "$1/graph"
  asrtrain make-graph "$graph_flag" "$lang" "$cv_lm" "$1" "$1/graph_cv"
  decode_and_score "$1" "$1/graph_cv" "$1/graph"
  record_result first "$1/decode_test" "$1/graph/HCLG.fst"
}

final_system() {
  "$python" -P -X utf8 -m asrtrain.scoring.final_system "$1" "$work_dir/" "${@:2}"
}

# choose_best DIR...: set $best to the one with the lowest held-out WER, and list it last.
choose_best() {
  drop_stale_results
  best=$work_dir/$(final_system choose "${@#"$work_dir"/}")
}

choose_final_system() {
  choose_best "${first_passes[@]}" ${rescorings[@]+"${rescorings[@]}"}
}

# rescore_best DIR RNNLM [FLAG...]: rescore the best first pass into DIR, and score it.
rescore_best() {
  local dir=$1
  choose_best "${first_passes[@]}"
  # What release 1.0.0 rescored lacks the record that export-model needs.
  [ -f "$dir/decode_test/rescoring.json" ] || rm -f "$dir"/decode_{cv,test}/.rescore.json
  asrtrain rescore --config "$best/decode_cv/weights.conf" --tune "$data/cv/text" \
    "${@:3}" "$best/decode_cv" "$cv_lm" "$2" "$dir/decode_cv"
  asrtrain rescore --config "$dir/decode_cv/weights.conf" \
    "${@:3}" "$best/decode_test" "$test_lm" "$2" "$dir/decode_test"
  echo "${best#"$exp"/}" >"$dir/first_pass"
  asrtrain score --details "$dir/decode_test/scoring" "$data/test/text" "$dir/decode_test/text"
  record_result last "$dir/decode_test" "$best/model.safetensors" "$best/decode_test/text"
}

# Adapt --rescore-lm to the training text, and rescore with it and any recurrent LM.
rescore_with_pretrained_lm() {
  local rnnlm=none
  asrtrain import-lm "$rescore_lm" "$exp/pretrained_lm"
  asrtrain adapt-lm "${training[@]}" "$exp/pretrained_lm" "$data/train" "$data/cv" "$exp/adapted_lm"
  if $with_rnnlm; then rnnlm=$exp/rnnlm; fi
  rescore_best "$exp/rescored" "$rnnlm" --pretrained-lm "$exp/adapted_lm"
}

# export_best MODEL: the best system, with its confidences calibrated on held-out speakers.
export_best() {
  local first_pass search calibrated rescoring=()
  choose_final_system
  first_pass=$best calibrated=$best/calibration
  if [ -f "$best/first_pass" ]; then
    first_pass=$exp/$(cat "$best/first_pass") calibrated=$best/decode_cv
    rescoring=(--rescoring "$best/decode_test")
  fi
  search=(--config "$decode_config" --config "$first_pass/decode_cv/weights.conf")
  if [ "$best" = "$first_pass" ]; then # its confidences depend on the tuned weights
    asrtrain decode "${search[@]}" "${jobs[@]}" \
      "$(cv_graph_of "$best")" "$best" "$(feats_of "$best")/cv" "$calibrated"
  fi
  asrtrain calibrate "$calibrated" "$data/cv/text"
  asrtrain export-model "${search[@]}" --calibration "$calibrated" \
    ${rescoring[@]+"${rescoring[@]}"} "$first_pass" "$(graph_of "$first_pass")" "$lang" "$test_lm" \
    "$(feats_of "$first_pass")/train" "$1"
}
