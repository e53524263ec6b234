package main

import (
	"context"
	"fmt"
	"time"

	"github.com/tidemark-cdc/tidemark/services/e2e/testbed"
)

// stallLimit is how long a side may make no progress before the run fails.
const stallLimit = 2 * time.Minute

// result is one run of one side.
type result struct {
	// elapsed runs from the first record to the last, and rate is changes a second in that time.
	elapsed time.Duration
	rate    float64
	// lateRate is the rate into Kafka over the second half, when a JVM has warmed up.
	lateRate    float64
	withStartUp time.Duration
	// usage has, by process, the CPU time within elapsed and the peak memory since its start.
	usage map[string]testbed.Usage
}

// A gauge says how many changes have passed some point.
type gauge func(context.Context) (int64, error)

// stopwatch times a side from its first record in Kafka to its last in the final stage.
type stopwatch struct {
	changes  int64
	launched time.Time
	// side has the side's own processes, and pids all those to be measured.
	side []*testbed.Process
	pids map[string]int
}

// newStopwatch is called just before the side is launched.
func (t *trial) newStopwatch() *stopwatch {
	return &stopwatch{
		changes:  t.source.binlog.Changes,
		launched: time.Now(),
		pids:     map[string]int{"mysqld": t.source.PID(), "broker": t.broker.Process.PID()},
	}
}

func (s *stopwatch) watch(name string, process *testbed.Process) {
	s.side = append(s.side, process)
	s.pids[name] = process.PID()
}

// run waits until the end offsets, and then each later gauge, show every change.
func (s *stopwatch) run(ctx context.Context, offsets gauge, later ...gauge) (result, error) {
	headStart, err := s.await(ctx, offsets, 1, time.Time{})
	if err != nil {
		return result{}, err
	}
	began := time.Now()
	before, err := usageOf(s.pids)
	if err != nil {
		return result{}, err
	}
	half, err := s.await(ctx, offsets, s.changes/2, began)
	if err != nil {
		return result{}, err
	}
	halfTime := time.Now()
	if _, err := s.await(ctx, offsets, s.changes, began); err != nil {
		return result{}, err
	}
	r := result{lateRate: float64(max(0, s.changes-half)) / time.Since(halfTime).Seconds()}
	for _, stage := range later {
		if _, err := s.await(ctx, stage, s.changes, began); err != nil {
			return result{}, err
		}
	}
	r.elapsed, r.withStartUp = time.Since(began), time.Since(s.launched)
	if headStart >= s.changes {
		return result{}, fmt.Errorf("all %d changes came at once, too fast to time: raise -scale", s.changes)
	}
	// What was there when the clock started took no time on it, so it does not count.
	r.rate = float64(s.changes-headStart) / r.elapsed.Seconds()
	r.usage, err = usageSince(s.pids, before)
	return r, err
}

// await polls until the gauge reaches goal. It polls less often as the run goes
// on, which keeps both the cost and the error near 1%.
func (s *stopwatch) await(ctx context.Context, read gauge, goal int64, began time.Time) (int64, error) {
	var reached int64
	for moved := time.Now(); ; {
		for _, process := range s.side {
			if process.Exited() {
				return 0, process.Explain(fmt.Errorf("exited after %d of %d changes", reached, s.changes))
			}
		}
		now, err := read(ctx)
		if err != nil || now >= goal {
			return now, err
		}
		if now > reached {
			reached, moved = now, time.Now()
		}
		if time.Since(moved) > stallLimit {
			return 0, s.side[0].Explain(fmt.Errorf("stalled at %d of %d changes", reached, s.changes))
		}
		pause := 5 * time.Millisecond
		if !began.IsZero() {
			pause = max(pause, time.Since(began)/100)
		}
		time.Sleep(pause)
	}
}

func usageOf(pids map[string]int) (map[string]testbed.Usage, error) {
	all := map[string]testbed.Usage{}
	for name, pid := range pids {
		usage, err := testbed.UsageOf(pid)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		all[name] = usage
	}
	return all, nil
}

func usageSince(pids map[string]int, before map[string]testbed.Usage) (map[string]testbed.Usage, error) {
	after, err := usageOf(pids)
	for name, usage := range after {
		usage.CPU -= before[name].CPU
		after[name] = usage
	}
	return after, err
}

func expectCount(what string, got, want int64) error {
	if got != want {
		return fmt.Errorf("counted %d %s, but the source logged %d", got, what, want)
	}
	return nil
}
