# shellcheck shell=bash
# shellcheck disable=SC2034,SC2154  # variables pass between run.sh and the files that it sources
# The stages of run.sh --align-only true after stage 0. They train on all of the corpus.

if stage 1 "Filterbank features"; then
  asrtrain make-fbank --config "$(default_conf fbank_align.conf)" --config "$fbank_config" \
    "${jobs[@]}" ${seed:+--seed "$seed"} "$speech"
fi

if stage 2 "Lexicon"; then
  asrtrain prepare-lang ${lexicon:+--lexicon "$lexicon"} "$speech" "$data/lang"
fi

if stage 3 "Monophone GMM-HMM, from a flat start"; then
  asrtrain train-mono --config "$(default_conf mono_align.conf)" --config "$mono_config" \
    "${jobs[@]}" ${seed:+--seed "$seed"} "$speech" "$data/lang" "$exp/mono"
fi

if stage 12 "Model folder, and the times of words and phones"; then
  [ -n "$corpus" ] || die "Name your recordings with --corpus PATH. See --help."
  asrtrain export-model "$exp/mono" none "$data/lang" none "$speech" "$work_dir/model"
  if [ -n "$import_config" ]; then # force-align takes the options that say how to read a corpus
    awk '/^ *--(encoding|tiers|transcript.ending|speaker.characters|allow.commands)/' \
      "$import_config" >"$data/reading.conf"
    reading+=(--config "$data/reading.conf")
  fi
  asrtrain force-align ${reading[@]+"${reading[@]}"} "$work_dir/model" "$corpus" "$work_dir/aligned"
fi

if end_stages 12; then
  printf '\nThe TextGrids are in %s. To align other recordings:\n' "$work_dir/aligned"
  printf '  %q force-align %q CORPUS OUT\n' "$program" "$work_dir/model"
fi
