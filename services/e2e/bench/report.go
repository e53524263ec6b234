package main

import (
	"fmt"
	"io"
	"maps"
	"runtime"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/tidemark-cdc/tidemark/services/e2e/testbed"
)

const mebibyte = 1 << 20

// report collects results, and prints them beside the project's targets.
type report struct {
	drained             []*drained
	storage             *storage
	sortKeys            []sortKeyResult
	toConsumer, toQuery *latencies
	readiness           *readinessResult
	readings            []readings
}

// drained has the runs of each side on one binlog.
type drained struct {
	binlog binlog
	sides  map[string]runs
}

type runs []result

func (r *report) add(b binlog, side string, run result) {
	if n := len(r.drained); n == 0 || r.drained[n-1].binlog != b {
		r.drained = append(r.drained, &drained{binlog: b, sides: map[string]runs{}})
	}
	d := r.drained[len(r.drained)-1]
	d.sides[side] = append(d.sides[side], run)
}

func (rs runs) sorted(value func(result) float64) []float64 {
	var values []float64
	for _, r := range rs {
		values = append(values, value(r))
	}
	slices.Sort(values)
	return values
}

func (rs runs) median(value func(result) float64) float64 {
	values := rs.sorted(value)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

func rate(r result) float64 { return r.rate }

// peak returns the most memory that the process took in any run, in MiB.
func (rs runs) peak(process string) float64 {
	return slices.Max(rs.sorted(func(r result) float64 { return float64(r.usage[process].PeakRSS) / mebibyte }))
}

func (r *report) print(out io.Writer) {
	if len(r.drained) == 0 && r.storage == nil && r.toConsumer == nil && r.sortKeys == nil && r.readiness == nil && r.readings == nil {
		return
	}
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	defer w.Flush()
	fmt.Fprintf(w, "\n%d cores shared by all; Apache Kafka %s; Debezium %s\n", runtime.NumCPU(), testbed.KafkaVersion, testbed.DebeziumVersion)
	for _, d := range r.drained {
		d.print(w)
	}
	printSortKeys(w, r.sortKeys)
	printReadings(w, r.readings)

	fmt.Fprint(w, "\nmeasure\tresult\ttarget\t\n")
	for _, d := range r.drained {
		d.printTargets(w)
	}
	if s := r.storage; s != nil {
		share := float64(s.historyBytes) / float64(s.binlogBytes)
		printTarget(w, "oltp: history over binlog", fmt.Sprintf("%.3f (%.0f MB, %s)", share, float64(s.historyBytes)/1e6, s.codec),
			"at most 0.333", share <= 1.0/3)
	}
	r.toConsumer.printTarget(w, "commit to read_committed consumer", 25*time.Millisecond)
	r.toQuery.printTarget(w, "commit to queryable", time.Second)
	r.readiness.printTargets(w)
	printReadingTargets(w, r.readings)
}

func (d *drained) print(w io.Writer) {
	timed := "from the first record to the last; memory is the highest"
	if d.binlog.Workload == importing {
		timed = "from launch to exit"
	}
	size := fmt.Sprintf("%d changes in %.0f MB of binlog", d.binlog.Changes, float64(d.binlog.Bytes)/1e6)
	if d.binlog.Workload == snapshot {
		size = fmt.Sprintf("%d rows in %d tables", d.binlog.Changes, tables)
	}
	fmt.Fprintf(w, "\n%s: %s. Medians, %s.\n", d.binlog.Workload, size, timed)
	fmt.Fprint(w, "side\truns\tchanges/s\trange\t2nd half to Kafka\tseconds\twith start-up\tCPU seconds\tpeak MiB\n")
	for _, side := range append([]string{rawSide, debeziumSide, captureSide, minimalSide, historySide, mirrorSide, printingSide, importSide}, formatSides...) {
		rs := d.sides[side]
		if len(rs) == 0 {
			continue
		}
		var cpu, memory []string
		for _, process := range slices.Sorted(maps.Keys(rs[0].usage)) {
			cpu = append(cpu, fmt.Sprintf("%s %.2f", process, rs.median(func(r result) float64 { return r.usage[process].CPU.Seconds() })))
			// The shared servers' peaks belong to no one side.
			if peak := rs.peak(process); peak > 0 && process != "broker" && process != "mysqld" {
				memory = append(memory, fmt.Sprintf("%s %.0f", process, peak))
			}
		}
		late := "-"
		if median := rs.median(func(r result) float64 { return r.lateRate }); median > 0 {
			late = fmt.Sprintf("%.0f", median)
		}
		rates := rs.sorted(rate)
		fmt.Fprintf(w, "%s\t%d\t%.0f\t%.0f-%.0f\t%s\t%.2f\t%.2f\t%s\t%s\n", side, len(rs), rs.median(rate), rates[0], rates[len(rates)-1], late,
			rs.median(func(r result) float64 { return r.elapsed.Seconds() }),
			rs.median(func(r result) float64 { return r.withStartUp.Seconds() }),
			strings.Join(cpu, ", "), strings.Join(memory, ", "))
	}
}

func (d *drained) printTargets(w io.Writer) {
	compare := func(measure, side, other string, target float64) {
		if len(d.sides[side]) > 0 && len(d.sides[other]) > 0 {
			times := d.sides[side].median(rate) / d.sides[other].median(rate)
			printTarget(w, d.binlog.Workload+": "+measure, fmt.Sprintf("%.2f times", times), fmt.Sprint("at least ", target), times >= target)
		}
	}
	overDebezium := 10.0
	if d.binlog.Workload == snapshot {
		overDebezium = 5
	}
	compare("capture over Debezium", captureSide, debeziumSide, overDebezium)
	compare("history over Debezium", historySide, debeziumSide, 4)
	compare("mirrors over history alone", mirrorSide, historySide, 0.5)
	compare("capture with minimal over full metadata", minimalSide, captureSide, 0.9)
	for _, side := range formatSides {
		compare(side+" over canal-json", side, captureSide, formatTarget(side))
	}
	compare("tidemark import over mysqlbinlog -v", importSide, printingSide, 1.5)
	if rs := d.sides[captureSide]; len(rs) > 0 {
		peak := rs.peak("capture")
		printTarget(w, d.binlog.Workload+": capture's memory", fmt.Sprintf("%.0f MiB", peak), "at most 256", peak <= 256)
	}
}

func (l *latencies) printTarget(w io.Writer, measure string, target time.Duration) {
	if l == nil {
		return
	}
	ms := func(percentile int) float64 { return l.percentile(percentile).Seconds() * 1000 }
	heldLoad := l.rate >= 0.99*transactionsPerSecond
	printTarget(w, measure, fmt.Sprintf("p50 %.1f, p99 %.1f, max %.1f ms at %.0f/s", ms(50), ms(99), ms(100), l.rate),
		fmt.Sprintf("p99 at most %s at %d/s", target, transactionsPerSecond), l.percentile(99) <= target && heldLoad)
}

func printTarget(w io.Writer, measure, result, target string, met bool) {
	verdict := "MISSED"
	if met {
		verdict = "met"
	}
	fmt.Fprintf(w, "%s\t%s\t%s\t%s\n", measure, result, target, verdict)
}
