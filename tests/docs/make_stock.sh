#!/usr/bin/env bash
# Fills the current folder with a small finished work dir, and the other files that examples name.
set -euo pipefail
root=$(dirname "$0")/../..

python -B "$root/recipes/demo/local/prepare.py" synthetic
head -n 84 synthetic/train/text | while read -r key words; do
  mkdir -p "recordings/${key%-*}"
  cp "synthetic/train/wav/$key.wav" "recordings/${key%-*}"
  echo "$words" >"recordings/${key%-*}/$key.txt"
done
echo 'MOOSE M UW S' | cat synthetic/lexicon.txt - >lexicon.txt # a word that the LM lacks
"$root/recipes/custom/run.sh" --corpus recordings --lexicon lexicon.txt --work-dir . \
  --with-gmm-decode true

read -r key words <synthetic/test/text
cp "synthetic/test/wav/$key.wav" talk.wav
echo "$words" >talk.txt
ffmpeg -v error -i talk.wav new.mp3
printf 'path,text\n%s,%s\n' "$PWD/talk.wav" "$words" >test.csv
