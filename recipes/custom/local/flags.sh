# shellcheck shell=bash
# shellcheck disable=SC2034,SC2154  # variables pass between run.sh and the files that it sources
# What run.sh makes of its own flags: the refusals before any work, and its commands' options.
# ${array[@]+"${array[@]}"} is how bash 3.2 expands an array that may be empty.

require_paths corpus init test lexicon spelling_rules lm extra_text vocabulary import_config
other_systems=(encoder lm open_vocabulary rescore_lm with_{gmm_decode,pretrain,realign,ctc,chain,rnnlm})

if [ -n "$init" ] && ! $list; then
  for name in model.json lang/lang.json graph/HCLG.fst lm.arpa.gz; do
    [ -f "$init/$name" ] || die "--init: $init has no $name. Name the folder model of a recipe."
  done
  [ -f "$init/network/model.safetensors" ] ||
    die "--init takes a network, and $init is a GMM. Train on all the speech, without --init."
  ! [ "$init" -ef "$work_dir/model" ] ||
    die "This run would replace $init, which it starts from. Name a new --work-dir."
  refuse_flags --init "${other_systems[@]}" {fbank,mono,tri}_config
fi

if $align_only && ! $list; then
  refuse_flags "--align-only, which trains only a GMM" init test extra_text vocabulary \
    "${other_systems[@]}"
  refuse_flags "--align-only, which trains only monophones" {tri,dnn,decode}_config
  [ ! -d "$work_dir/model/graph" ] ||
    die "This run would replace $work_dir/model with one that only aligns. Name a new --work-dir."
fi

# For force-align and import-corpus, and for import-corpus alone.
reading=(${encoding:+--encoding "$encoding"} ${allow_commands:+"--allow-commands=$allow_commands"}
  ${tiers:+"--tiers=$tiers"} ${transcript_ending:+"--transcript-ending=$transcript_ending"}
  ${speaker_characters:+"--speaker-characters=$speaker_characters"})
import=(${import_config:+--config "$import_config"} ${reading[@]+"${reading[@]}"}
  ${spelling_rules:+--spelling-rules "$spelling_rules"} ${language:+--language "$language"}
  ${lexicon:+--lexicon "$lexicon"} ${init:+--model "$init"})

# Sets $lang_words for prepare-lang, and $lm_extras for train-lm.
list_extra_words() {
  local file
  lang_words=() lm_extras=(${extra_text[@]+"${extra_text[@]}"})
  for file in ${vocabulary[@]+"${vocabulary[@]}"} ${extra_text[@]+"${extra_text[@]}"}; do
    lang_words+=(--vocabulary "$file")
  done
  for file in ${vocabulary[@]+"${vocabulary[@]}"}; do
    lm_extras+=(--vocabulary "$file")
  done
}

has_long_utterance() {
  [ -f "$1/utt2dur" ] && [ -f "$1/text" ] && awk '$2 > 60 { n++ } END { exit !n }' "$1/utt2dur"
}

# Sets $speech to the data dir to train on, which differs if an utterance is over a minute long.
find_speech() {
  local part
  speech=$data/all
  has_long_utterance "$data/all" || return 0
  # Release 1.0.0 did not cut them, and what it trained stays current.
  for part in train cv test; do
    [ "$part" != test ] || [ -z "$test" ] || continue
    [ -d "$data/segmented" ] || ! has_long_utterance "$data/$part" || return 0
  done
  speech=$data/segmented
}
find_speech
