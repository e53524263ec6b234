package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/pprof"
	"slices"
	"time"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/consumer"
	"github.com/tidemark-cdc/tidemark/sdk/topic"
	"github.com/tidemark-cdc/tidemark/services/e2e/testbed"
)

const (
	sdk = "sdk"
	// readerVariable makes this program the child that reads, and holds its reading as JSON.
	readerVariable = "BENCH_SDK_READER"
	sdkTarget      = 1e6

	byPartition, byTransaction = "partition", "transaction"
)

// reading is what a child is to read.
type reading struct {
	Workload, Format, Mode string
	Broker, Namespace      string
	Changes                int64
	Profile                string
}

// readingResult is timed from the first change to the last.
type readingResult struct {
	Elapsed time.Duration
	testbed.Usage
}

type readings struct {
	reading
	results []readingResult
}

// measureSDK publishes each binlog in each format, and then has it read in each mode.
func (b *bench) measureSDK(ctx context.Context) error {
	for _, workload := range []string{oltp, bulk} {
		source, err := b.openSource(ctx, workload, fullMetadata)
		if err != nil {
			return err
		}
		for _, format := range []string{"canal-json", avroSide} {
			if err == nil {
				err = b.inTrial(ctx, source, func(t *trial) error { return t.publishAndRead(ctx, format) })
			}
		}
		if source.close(); err != nil {
			return err
		}
	}
	return nil
}

func (t *trial) publishAndRead(ctx context.Context, format string) error {
	if _, err := drainInFormat(ctx, t, format); err != nil {
		return err
	}
	for _, mode := range []string{byPartition, byTransaction} {
		all := readings{reading: reading{t.source.binlog.Workload, format, mode, t.broker.Addr, t.namespace, t.source.binlog.Changes, ""}}
		for run := range t.runs + 1 {
			r := all.reading
			// The first run warms the broker, and is not reported.
			if run == 0 && t.profileDir != "" {
				r.Profile = filepath.Join(t.profileDir, fmt.Sprintf("%s-sdk-%s-%s.prof", r.Workload, format, mode))
			}
			result, err := r.inChild(ctx)
			if err != nil {
				return fmt.Errorf("read %s by %s: %w", format, mode, err)
			}
			if run > 0 {
				log.Printf("%s, %s by %s, run %d of %d: %.0f changes/s", r.Workload, format, mode, run, t.runs, float64(r.Changes)/result.Elapsed.Seconds())
				all.results = append(all.results, result)
			}
		}
		t.report.readings = append(t.report.readings, all)
	}
	return nil
}

func (r reading) inChild(ctx context.Context) (result readingResult, err error) {
	self, selfErr := os.Executable()
	settings, err := json.Marshal(r)
	if err := errors.Join(selfErr, err); err != nil {
		return result, err
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	child := exec.CommandContext(ctx, self)
	child.Env, child.Stderr = append(os.Environ(), "GOMAXPROCS=1", readerVariable+"="+string(settings)), os.Stderr
	output, err := child.Output()
	if err != nil {
		return result, err
	}
	return result, json.Unmarshal(output, &result)
}

// readIfAsked does not return in a child.
func readIfAsked() {
	settings, asked := os.LookupEnv(readerVariable)
	if !asked {
		return
	}
	r := new(reader)
	err := json.Unmarshal([]byte(settings), &r.reading)
	if err == nil {
		err = r.run()
	}
	if err != nil {
		log.Fatal(err)
	}
	os.Exit(0)
}

// reader takes the changes in either mode, and reads a typed column of each.
type reader struct {
	consumer.Base
	reading
	rows    int64
	started time.Time
	before  testbed.Usage
}

var errAllRead = errors.New("all changes are read")

func (r *reader) run() (err error) {
	if r.Profile != "" {
		_ = os.MkdirAll(filepath.Dir(r.Profile), 0o750) // Create says if it is not there
		file, err := os.Create(r.Profile)
		if err == nil {
			err = pprof.StartCPUProfile(file)
		}
		if err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	cfg := consumer.Config{Brokers: []string{r.Broker}, Namespace: topic.Namespace(r.Namespace)}
	if r.Mode == byTransaction {
		err = consumer.RunTransactions(context.Background(), cfg, r)
	} else {
		err = consumer.Run(context.Background(), cfg, r)
	}
	if errors.Is(err, errAllRead) {
		return nil
	}
	return err
}

func (r *reader) Insert(_ context.Context, _ *change.Change, row consumer.Row) error {
	if _, err := row.Int("id"); err != nil {
		return err
	}
	if r.rows++; r.rows > 1 && r.rows < r.Changes {
		return nil
	}
	usage, err := testbed.UsageOf(os.Getpid())
	if r.rows == 1 || err != nil {
		r.started, r.before = time.Now(), usage
		return err
	}
	usage.CPU -= r.before.CPU
	if err := json.NewEncoder(os.Stdout).Encode(readingResult{time.Since(r.started), usage}); err != nil {
		return err
	}
	return errAllRead
}

func (r *reader) Update(ctx context.Context, c *change.Change, _, after consumer.Row) error {
	return r.Insert(ctx, c, after)
}

func (r *reader) Delete(ctx context.Context, c *change.Change, row consumer.Row) error {
	return r.Insert(ctx, c, row)
}

func (r *reader) Change(c *change.Change) error {
	switch {
	case c.Op.IsNotice():
		return nil
	case c.Op == change.Delete:
		return r.Insert(context.Background(), c, consumer.Before(c))
	default:
		return r.Insert(context.Background(), c, consumer.After(c))
	}
}

func (r *reader) Reject(rejection *consumer.Rejection) error { return rejection.Reason }
func (r *reader) Seal() func(context.Context) error          { return nil }

// rate returns the median of changes per second of some time.
func (rs readings) rate(spent func(readingResult) time.Duration) float64 {
	var rates []float64
	for _, r := range rs.results {
		rates = append(rates, float64(rs.Changes)/spent(r).Seconds())
	}
	slices.Sort(rates)
	return (rates[(len(rates)-1)/2] + rates[len(rates)/2]) / 2
}

func onTheClock(r readingResult) time.Duration { return r.Elapsed }

func printReadings(w io.Writer, all []readings) {
	if len(all) == 0 {
		return
	}
	fmt.Fprint(w, "\nThe SDK with GOMAXPROCS=1. Medians, from the first change to the last.\n")
	fmt.Fprint(w, "workload\tformat\tby\truns\tchanges/s\tchanges/CPU second\tpeak MiB\n")
	for _, rs := range all {
		var peak uint64
		for _, r := range rs.results {
			peak = max(peak, r.PeakRSS)
		}
		fmt.Fprintf(w, "%s\t%s\t%s\t%d\t%.0f\t%.0f\t%d\n", rs.Workload, rs.Format, rs.Mode, len(rs.results),
			rs.rate(onTheClock), rs.rate(func(r readingResult) time.Duration { return r.CPU }), peak/mebibyte)
	}
}

func printReadingTargets(w io.Writer, all []readings) {
	for _, rs := range all {
		rate := rs.rate(onTheClock)
		printTarget(w, fmt.Sprintf("%s: the SDK reads %s by %s", rs.Workload, rs.Format, rs.Mode), fmt.Sprintf("%.0f changes/s", rate), "at least 1000000 on one core", rate >= sdkTarget)
	}
}
