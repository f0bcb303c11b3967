# shellcheck shell=bash
# shellcheck disable=SC2034,SC2154  # variables pass between run.sh and the files that it sources
# What every recipe shares: the common flags, stage control, logs and RESULTS.
#
# A run.sh sets $recipe (its own folder) and $root (the folder that holds conf and utils), sources
# this file, declares any flags of its own, sources parse_options.sh, and calls start_recipe.
# Its stages can then use the flags' variables, and these:
#
#   $data, $exp     the work dir's data and exp
#   $feats          holds the networks' train, cv and test: $data, or with --encoder $data/encoder
#   $dnn            the dir of stage 7's network
#   $final          the dir of the last network: $dnn, or that of stage 8
#   $pretrained     the dir of stage 6, or empty without --with-pretrain
#   ${networks[@]}  $dnn, and $final if that differs
#   ${jobs[@]}      --nj and --cmd
#   $graph_flag     --open-vocabulary, for make-graph
#   ${training[@]}  --seed, --if-stale and --cmd for training a network
#
# Stages need no bookkeeping, because each command skips its work when its output is current.

set -euo pipefail
root=$(CDPATH='' cd -P -- "$root" && pwd)
. "$root/utils/systems.sh"

# The recipe's own conf of this name, or else the common one.
default_conf() {
  if [ -f "$recipe/conf/$1" ]; then echo "$recipe/conf/$1"; else echo "$root/conf/$1"; fi
}

stage=0
stop_stage=99
list=false
work_dir=$recipe/work
nj=auto
cmd=
train_cmd=
device=
seed=
fbank_config=$(default_conf fbank.conf)
mono_config=$(default_conf mono.conf)
tri_config=$(default_conf tri.conf)
pretrain_config=$(default_conf pretrain.conf)
dnn_config=$(default_conf dnn.conf)
decode_config=$(default_conf decode.conf)
ctc_config=$(default_conf ctc.conf)
chain_config=$(default_conf chain.conf)
rnnlm_config=$(default_conf rnnlm.conf)
encoder=
encoder_layer=auto
open_vocabulary=false
rescore_lm=
embed_audio=true
with_gmm_decode=false
with_pretrain=false
with_realign=false
with_ctc=false
with_chain=false
with_rnnlm=false

# The comment at the top of run.sh, then the common flags.
help_message="$(sed -n '1d; /^#/!q; s/^# \{0,1\}//p' "$0")

Flags of every recipe:
  --list                  list the stages
  --stage N               start at this stage
  --stop-stage N          stop after this stage
  --work-dir DIR          where everything is written (default: $work_dir)
  --encoder NAME          train on a pretrained encoder, such as openai/whisper-small, or a folder
  --encoder-layer N       the layer of it to use
  --open-vocabulary true  also write words that no text held; turns on --with-ctc
  --rescore-lm NAME       rescore with a pretrained LM, such as openai-community/gpt2, or a folder
  --dnn-config FILE       the network; X.conf trains into exp/X and adds a line to RESULTS
  --fbank-config FILE     the features
  --mono-config FILE      the monophone GMM
  --tri-config FILE       the triphone GMM
  --decode-config FILE    the decoder
  --with-gmm-decode true  also decode with the triphone GMM
  --with-pretrain true    start a sigmoid network from autoencoders (--pretrain-config FILE)
  --with-realign true     also realign with the network, and train a second one
  --with-ctc true         also train and decode a CTC model (--ctc-config FILE)
  --with-chain true       also train and decode an LF-MMI model (--chain-config FILE)
  --with-rnnlm true       also rescore with a recurrent LM (--rnnlm-config FILE)
  --embed-audio false     keep the recordings out of the HTML pages
  --nj N                  parallel jobs (default: one for each core)
  --cmd CMD               a runner for the jobs, such as run.pl, slurm.pl or your queue.pl
  --train-cmd CMD         another for the networks, such as \"slurm.pl --gpu 1\" (default: --cmd)
  --device cuda           where every network runs: auto, cpu, cuda or cuda:N (default: auto)
  --seed N                the seed of everything random"

die() {
  printf 'ERROR: %s\n' "$*" >&2
  exit 1
}

# require_paths VARIABLE...: stop before any long work if a flag names a path that is not there.
require_paths() {
  local name path paths
  for name in "$@"; do
    eval "paths=(\${${name}[@]+\"\${${name}[@]}\"})"
    for path in ${paths[@]+"${paths[@]}"}; do
      [ -z "$path" ] || [ -e "$path" ] || die "--${name//_/-}: there is no $path. Check the path."
    done
  done
}

# refuse_flags RIVAL VARIABLE...: stop if one of these flags was given, since RIVAL has no use for it.
refuse_flags() {
  local name
  for name in "${@:2}"; do
    case $name in
      *_config) [ "${!name}" != "$(default_conf "${name%_config}.conf")" ] || continue ;;
      *) [ "${!name:-false}" != false ] || continue ;;
    esac
    die "--${name//_/-} does not go with $1. Leave it out."
  done
}

check_flags() {
  local name
  [ $# -eq 0 ] || die "Unexpected argument '$1'. A recipe takes only flags: see --help."
  for name in stage stop_stage ${seed:+seed}; do
    [[ ${!name} =~ ^[0-9]{1,18}$ ]] || die "--${name//_/-} must be 0 or more, not '${!name}'."
  done
  [[ $nj =~ ^([1-9][0-9]*|auto)$ ]] || die "--nj must be 1 or more, not '$nj'."
  [[ $device =~ ^(auto|cpu|cuda(:[0-9]+)?)?$ ]] ||
    die "--device must be auto, cpu, cuda or cuda:N, not '$device'."
  [ "$stage" -le "$stop_stage" ] || die "--stage $stage is after --stop-stage $stop_stage."
  [ -n "$encoder" ] || [ "$encoder_layer" = auto ] || die "--encoder-layer needs --encoder. Add it."
  [ -n "$work_dir" ] || die "--work-dir is empty. Check the variable that was passed to it."
  for name in {fbank,mono,tri,pretrain,dnn,decode,ctc,chain,rnnlm}_config; do
    [ -f "${!name}" ] || die "--${name//_/-}: there is no file '${!name}'. Check the path."
  done
  case $dnn_name in
    "" | .* | log | mono | tri | pretrain | ctc | rnnlm | rescored | pretrained_lm | adapted_lm | \
      *_ali | *_realigned | *.stale.*)
      die "--dnn-config would train into exp/$dnn_name, which has another use. Rename the file." ;;
    chain | chain_tree) ! $with_chain || die "--with-chain needs exp/$dnn_name. Rename $dnn_config." ;;
  esac
}

# start_recipe "$@": check the flags, name the directories, and set up asrtrain.
start_recipe() {
  if $with_pretrain && [ "$dnn_config" = "$(default_conf dnn.conf)" ]; then
    dnn_config=$(default_conf dnn_pretrained.conf) # the default network has no such layers
  elif [ -n "$encoder" ] && [ "$dnn_config" = "$(default_conf dnn.conf)" ]; then
    dnn_config=$(default_conf dnn_encoder.conf)
  fi
  if [ -n "$encoder" ] && [ "$ctc_config" = "$(default_conf ctc.conf)" ]; then
    ctc_config=$(default_conf ctc_encoder.conf)
  fi
  if [ -n "$encoder" ] && [ "$chain_config" = "$(default_conf chain.conf)" ]; then
    chain_config=$(default_conf chain_encoder.conf)
  fi
  if $open_vocabulary; then with_ctc=true; fi # it often spells better than the HMMs do
  dnn_name=${dnn_config##*/}
  dnn_name=${dnn_name%.conf}
  if [ -n "$encoder" ]; then
    dnn_name=encoder_$dnn_name
    dnn_name=${dnn_name%_dnn_encoder}
  fi
  check_flags "$@"

  case $work_dir in -*) work_dir=./$work_dir ;; esac
  work_dir=${work_dir%/}
  data=$work_dir/data
  exp=$work_dir/exp
  feats=$data${encoder:+/encoder}
  dnn=$exp/$dnn_name
  final=$dnn networks=("$dnn") pretrained=''
  if $with_realign; then
    final=${dnn}_realigned
    networks+=("$final")
  fi
  if $with_pretrain; then pretrained=$exp/pretrain; fi
  training=(${seed:+--seed "$seed"} --if-stale move-aside --cmd "${train_cmd:-$cmd}")
  jobs=(--nj "$nj" --cmd "$cmd")
  graph_flag=--open-vocabulary=$open_vocabulary
  name_systems
  log='' current_stage='' stages_run=0

  $list && return
  program=$(type -P asrtrain >/dev/null && echo asrtrain) || true
  . "$root/utils/path.sh"
  program=${program:-$(type -P asrtrain)} # as the user must type it
  trap on_exit EXIT
  trap 'exit 130' INT
  trap 'exit 143' TERM
}

# if stage NUMBER TITLE [FLAG]; then ...; fi. A stage with a FLAG runs only if that is given.
stage() {
  local flag=${3:-} value=true
  current_stage=
  if [ -n "$flag" ]; then
    value=${flag//-/_}
    value=${!value}
    case $value in true | false) flag="$flag true" ;; esac
  fi
  if $list; then
    printf '%2d  %s\n' "$1" "$2${flag:+ (with --$flag)}"
    return 1
  fi
  [ "$stage" -le "$1" ] && [ "$1" -le "$stop_stage" ] || return 1
  case $value in "" | false) return 1 ;; esac

  log=$exp/log/stage$1.log
  if ! mkdir -p "$exp/log" || ! echo "# Stage $1, $2: $(date)" >>"$log"; then
    die "Cannot write in $work_dir. Give --work-dir a folder that you can write in."
  fi
  log_start=$(($(wc -l <"$log")))
  current_stage=$1
  stages_run=$((stages_run + 1))
  printf '\n== Stage %d: %s\n' "$1" "$2" >&2
}

# Quoted, so that it can be pasted into a shell.
log_command() {
  printf '#%s\n' "$(printf ' %q' "$@")" >>"$log"
}

# Within a stage, asrtrain also writes to the stage's log. It keeps the terminal, and so its bars.
asrtrain() {
  case ${1:-} in
    make-feats | pretrain | train-dnn | train-ctc | train-chain | train-rnnlm | adapt-lm | align | \
      decode | rescore | forward | evaluate | transcribe | force-align | segment-data)
      set -- "$1" ${device:+"--device=$device"} "${@:2}" ;;
  esac
  case ${1:-} in
    report | force-align) $embed_audio || set -- "$1" --embed-audio=false "${@:2}" ;;
  esac
  if [ -z "${current_stage:-}" ]; then
    command asrtrain "$@"
  else
    log_command asrtrain "$@"
    command asrtrain "$1" --log-file "$log" "${@:2}" | tee -a "$log"
  fi
}

# logged COMMAND...: run any other program, and copy its standard error to the stage's log.
logged() {
  log_command "$@"
  { "$@" 2>&1 >&3 | tee -a "$log" >&2; } 3>&1
}

# run_local SCRIPT ARGUMENTS...: run a Python script from the recipe's local folder.
run_local() {
  logged "$python" -B "$recipe/local/$1" "${@:2}"
}

# Stages 6 and 11 need these, but a wrong name should show before any long work.
import_pretrained_models() {
  [ -z "$encoder" ] ||
    asrtrain import-encoder --layer "$encoder_layer" "$encoder" "$feats/pretrained"
  [ -z "$rescore_lm" ] || asrtrain import-lm "$rescore_lm" "$exp/pretrained_lm"
}

# copy_lm ARPA COPY: the ARPA file may be gzipped.
copy_lm() {
  mkdir -p "${2%/*}"
  gzip -dcf <"$1" >"$2.partial"
  mv "$2.partial" "$2"
}

# record_result first|last DECODE [FILE...]: put the WER of DECODE/scoring in RESULTS.
# The line stays until the hypotheses, the model, the test set or any FILE changes.
record_result() {
  local file paths=()
  for file in "$2" "$2/text" "${2%/*}"/{model.safetensors,final.mdl} \
    "$data/test/text" "$feats/test/.features.json" "${@:3}"; do
    paths+=("${file#"$work_dir"/}")
  done
  update_results "$1" "${paths[@]}"
}

update_results() {
  "$python" -P -X utf8 -m asrtrain.scoring.results "$work_dir/" ${1+"$@"}
}

drop_stale_results() {
  [ ! -f "$work_dir/RESULTS" ] || update_results
}

# Sets the array $scored to the experiment dirs in RESULTS, or to $dnn if there are none.
find_scored_experiments() {
  local name
  scored=()
  drop_stale_results
  if [ -f "$work_dir/RESULTS" ]; then
    while IFS= read -r name; do
      scored+=("$work_dir/$name")
    done < <(sed 's/^[^]]*] //; s,/[^/]*$,,' "$work_dir/RESULTS" | awk '!seen[$0]++')
  fi
  [ ${#scored[@]} -gt 0 ] || scored=("$dnn")
}

on_exit() {
  local status=$?
  drop_stale_results
  if [ "$status" -eq 0 ] || [ -z "$current_stage" ]; then
    return
  elif [ "$status" -eq 130 ] || [ "$status" -eq 143 ]; then
    printf '\nStage %d was interrupted. Run the same command to continue.\n' "$current_stage" >&2
  else
    printf '\nStage %d failed with status %d. The end of %s:\n' "$current_stage" "$status" "$log" >&2
    tail -n "+$log_start" "$log" | tail -n 10 | sed 's/^/  | /' >&2
    echo "Fix this and run the same command again. Finished work is kept." >&2
  fi
}

# end_stages N: leave the stages. False if they were only listed, or stopped before stage N.
end_stages() {
  ! $list || return 1
  current_stage=
  [ "$stages_run" -gt 0 ] || die "No stage runs from $stage to $stop_stage. See --list."
  [ "$stop_stage" -lt "$1" ] || return 0
  printf '\nStopped after stage %s. Run again without --stop-stage to continue.\n' "$stop_stage" >&2
  return 1
}

# finish_recipe HEADING [SUGGESTION...]: say what to try next, and print the final result.
finish_recipe() {
  local figures
  end_stages 9 || return 0
  drop_stale_results
  if [ ! -s "$work_dir/RESULTS" ]; then
    printf '\nNo system has a current score. Run again without --stage to make one.\n' >&2
    return
  fi
  [ "$stop_stage" -ge 12 ] || choose_final_system # or else export_best has chosen
  figures=$(final_system describe "$lang" "$cv_lm" "$test_lm")
  printf '\n%s (every system is in %s):\n' "$1" "$work_dir/RESULTS"
  tail -n 1 "$work_dir/RESULTS"
  sed -n 1,2p <<<"$figures"
  printf '\nWhat to try next:\n'
  $open_vocabulary || sed -n '3s/.*/  Add --open-vocabulary true: &/p' <<<"$figures"
  [ ! -f "$work_dir/report.html" ] || printf '  Open %s\n' "$work_dir/report.html"
  [ ! -d "$work_dir/model" ] || printf '  %q transcribe %q FILE.wav\n' "$program" "$work_dir/model"
  printf '  %s\n' "${@:2}" "Add --dnn-config FILE, with an edited copy of $dnn_config"
}
