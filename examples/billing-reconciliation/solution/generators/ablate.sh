# Prints differing rows per book. Every omission shows in retail's lines, except own_book (each book calibrates itself).
# early/late show that a clock estimate three minutes out either way still passes.
export PYTHONDONTWRITEBYTECODE=1
t(){ rm -rf /tmp/a; cp -r /task/environment/files/app /tmp/a; RETAIL=/tmp/books/retail APP=/tmp/a SOL=/task/solution bash /task/solution/solve.sh; sed -i "$2" /tmp/a/meterline/*.py
 printf '%-16s' $1; for b in retail wholesale education partners pilot{1..5}; do rm -f /tmp/o.csv; [ $1 = own_book ] && (cd /tmp/a; python3 -m meterline.calibrate /tmp/books/$b)
 python3 /tmp/a/bin/rate /tmp/books/$b /tmp/o.csv; printf ' %5s' $(diff /tmp/o.csv /task/tests/$b.csv | grep -c '^[<>]'); done; echo; }
t solution ''
t early 's/+ runs\[0\]\[2\],/+ runs[0][2] - 180 * bool(runs[0][1]),/'
t late 's/+ runs\[0\]\[2\],/+ runs[0][2] + 180 * bool(runs[0][1]),/'
t own_book ''
t nodrift 's/ + runs\[0\]\[1\] \* t + runs\[0\]\[2\]//'
t nofold 's/fold=1/fold=0/'
t sitezone 's/clock\["zone"\], last/book.sites[collector].key, last/'
t transfer 's/max(p for p in postings.*/max(postings[login])[1]/'
t fixed_desk 's/tzinfo=ZoneInfo(zone)).astimezone/tzinfo=timezone(ZoneInfo(zone).utcoffset(datetime(2024,1,1)))).astimezone/'
t entry_order 's/(instant(entered, agent), ref/(datetime.fromisoformat(entered).replace(tzinfo=UTC), ref/'
t newest 's/ if h\[0\] <= entered//'
t rounding 's/int(total + Fraction(1, 2))/round(total)/'
t emptied 's/ | set(billed)//'
