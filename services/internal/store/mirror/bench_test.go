package mirror

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/tidemark-cdc/tidemark/sdk/change"
)

// cpuTime returns what the engine's queries and merges have used, once the merges have ended.
func (s *stream) cpuTime() time.Duration {
	for quiet := 0; quiet < 10; time.Sleep(100 * time.Millisecond) {
		if quiet++; s.query("SELECT count() FROM system.merges") != "0" {
			quiet = 0
		}
	}
	micros, err := strconv.Atoi(s.query("SELECT sum(value) FROM system.events WHERE event IN ('UserTimeMicroseconds', 'SystemTimeMicroseconds')"))
	must(s.t, err)
	return time.Duration(micros) * time.Microsecond
}

// BenchmarkSysbench gives ClickHouse's CPU time for each change of sysbench's oltp_write_only
// on four tables, applied in ranges of 500,000 as under a backlog. Run it with -benchtime 1x.
func BenchmarkSysbench(b *testing.B) {
	const tables, tableRows, rangeChanges, ranges = 4, 100_000, 500_000, 2
	s, random := newStream(b), rand.New(rand.NewPCG(1, 1))
	digits := func(groups int) (text string) {
		for range groups {
			text += fmt.Sprintf("-%011d", random.Int64N(1e11))
		}
		return text[1:]
	}
	row := func(id int) []*string { return texts(id, random.IntN(tableRows), digits(10), digits(5)) }
	var all []*change.Table
	for i := range tables {
		all = append(all, s.define(keyed(fmt.Sprint("sbtest", i), change.Column{Name: "k", Type: change.Int},
			change.Column{Name: "c", Type: change.Char, Length: 120}, change.Column{Name: "pad", Type: change.Char, Length: 60})))
	}
	endRange := func() {
		if s.block.Rows() >= rangeChanges {
			s.publish()
			s.load()
		}
	}
	for _, table := range all {
		done := s.beginSnapshot(table)
		for id := range tableRows {
			s.row(change.Snapshot, table, nil, row(id))
			endRange()
		}
		done(table)
	}
	s.publish()
	snapshotted := len(s.entries)
	for range ranges * rangeChanges / 4 {
		s.begin()
		for range 2 {
			same := row(random.IntN(tableRows))
			s.row(change.Update, all[random.IntN(tables)], same, same)
		}
		table, id := all[random.IntN(tables)], random.IntN(tableRows)
		s.row(change.Delete, table, row(id), nil)
		s.row(change.Insert, table, nil, row(id))
		endRange()
	}
	k := s.keep(Config{})
	measure := func(unit string, upTo, changes int) {
		before := s.cpuTime()
		for next := int(k.Follow(s.source)) + 1; next <= upTo; next++ {
			k.follow(s, next)
			k.until(isIdle)
		}
		b.ReportMetric(float64((s.cpuTime()-before).Microseconds())/float64(changes), unit)
	}
	measure("cpu-µs/snapshot-row", snapshotted, tables*tableRows)
	measure("cpu-µs/change", len(s.entries), ranges*rangeChanges)

	t := s.table(all[0].Name)
	for unit, query := range map[string]string{
		"lookup":   "SELECT * FROM " + t.Current() + " WHERE id = 4242",
		"count":    "SELECT count() FROM " + t.Current(),
		"group-by": "SELECT k % 10, sum(k) FROM " + t.Current() + " GROUP BY 1",
		"changes":  fmt.Sprint("SELECT * FROM ", t.Changes(), " WHERE _gsn > ", s.last.GSN-1000),
		"versions": "SELECT * FROM " + t.Versions() + ` WHERE _key = '["4242"]'`,
		"asof-key": t.At(s.since+1000).versions("*", []string{Key("4242")}),
	} {
		before := s.cpuTime()
		s.query(query)
		b.ReportMetric(float64((s.cpuTime()-before).Microseconds())/1000, "cpu-ms/"+unit)
	}
}
