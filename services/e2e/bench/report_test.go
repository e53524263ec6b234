package main

import (
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/tidemark-cdc/tidemark/services/e2e/testbed"
)

func TestReportJudgesMediansPeaksAndPercentiles(t *testing.T) {
	var r report
	log := binlog{Workload: oltp}
	for side, rates := range map[string][]float64{debeziumSide: {10, 30}, captureSide: {900, 100, 200}, minimalSide: {170}, historySide: {79}, mirrorSide: {39}} {
		for _, rate := range rates {
			r.add(log, side, result{rate: rate, usage: map[string]testbed.Usage{"capture": {PeakRSS: uint64(rate) * mebibyte}}})
		}
	}
	r.add(binlog{Workload: snapshot}, debeziumSide, result{rate: 10})
	r.add(binlog{Workload: snapshot}, captureSide, result{rate: 50})
	r.add(binlog{Workload: importing}, printingSide, result{rate: 100})
	r.add(binlog{Workload: importing}, importSide, result{rate: 160})
	r.storage = &storage{historyBytes: 34, binlogBytes: 100}
	var delays []time.Duration
	for ms := range 100 {
		delays = append(delays, time.Duration(ms+1)*time.Millisecond)
	}
	r.toConsumer = &latencies{delays: delays, rate: transactionsPerSecond}
	r.toQuery = &latencies{delays: delays, rate: transactionsPerSecond / 2}

	var out strings.Builder
	r.print(&out)
	for _, line := range []string{
		`capture over Debezium +10.00 times .* met`,
		`history over Debezium +3.95 times .* MISSED`,
		`mirrors over history alone +0.49 times .* MISSED`,
		`snapshot: capture over Debezium +5.00 times .* met`,
		`minimal over full metadata +0.85 times .* MISSED`,
		`import over mysqlbinlog -v +1.60 times .* met`,
		`capture's memory +900 MiB .* MISSED`,
		`history over binlog +0.340 .* MISSED`,
		`consumer +p50 50.0, p99 99.0, max 100.0 ms .* MISSED`,
		`queryable .* at 500/s .* MISSED`, // quick enough, but under too light a load
	} {
		if !regexp.MustCompile(line).MatchString(out.String()) {
			t.Errorf("no line matches %q in:\n%s", line, &out)
		}
	}
}
