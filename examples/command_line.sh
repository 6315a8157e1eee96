#!/bin/sh
# From a CSV file to predictions and a report. The targets' labels are used only for the score.
set -e

pgmuda train model.pgm --data visits.csv --label outcome --domain hospital --target north,east
pgmuda predict runs/latest --data new_visits.csv -o scored.csv
pgmuda report runs/latest
