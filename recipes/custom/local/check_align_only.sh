# shellcheck shell=bash
# shellcheck disable=SC2034,SC2154  # variables pass between run.sh and the files that it sources
# What run.sh --align-only true refuses before any work.

for name in init test lm extra_text vocabulary encoder open_vocabulary rescore_lm \
  with_{gmm_decode,pretrain,realign,ctc,rnnlm}; do
  case ${!name:-} in
    "" | false) ;;
    *) die "--${name//_/-} does not go with --align-only, which trains only a GMM. Leave it out." ;;
  esac
done
for name in tri dnn decode; do
  variable=${name}_config
  [ "${!variable}" = "$(default_conf $name.conf)" ] ||
    die "--$name-config does not go with --align-only, which trains only monophones. Leave it out."
done
[ ! -d "$work_dir/model/graph" ] ||
  die "This run would replace $work_dir/model with one that only aligns. Name a new --work-dir."
