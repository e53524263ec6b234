package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"
)

const (
	transactionsPerSecond = 1000
	writers               = 8
	// The broker compiles its paths for small transactions during the first few thousand.
	latencyWarmUp = 40 * time.Second
	// queryInterval is the pause between looks at history, and so adds to its latency.
	queryInterval = 50 * time.Millisecond
)

// latencies is one measurement: sorted delays, and the load that was achieved.
type latencies struct {
	delays []time.Duration
	rate   float64
}

func (l *latencies) percentile(p int) time.Duration { return l.delays[(len(l.delays)*p+99)/100-1] }

// An observer waits briefly and returns the commit times of changes that have
// become visible since its last call.
type observer func(context.Context) ([]time.Time, error)

func (b *bench) measureLatency(ctx context.Context) error {
	log.Printf("measuring latency at %d transactions a second", transactionsPerSecond)
	server, err := startMySQL(ctx, filepath.Join(b.dir, latency))
	if err != nil {
		return err
	}
	defer server.Close()
	server.DB.SetMaxIdleConns(writers)
	_, err = server.DB.ExecContext(ctx, "CREATE DATABASE "+database+"; CREATE TABLE "+database+
		".sbtest1 (id INT PRIMARY KEY AUTO_INCREMENT, k INT, c CHAR(120), pad CHAR(60))")
	if err != nil {
		return err
	}
	return b.inTrial(ctx, &source{MySQL: server}, func(t *trial) error {
		p := &pipeline{trial: t}
		defer p.close()
		if err := p.startLoader(ctx); err != nil {
			return err
		}
		if err := p.startCapture(); err != nil {
			return err
		}
		if err := p.capture.AwaitReady(ctx); err != nil {
			return err
		}
		if err := p.measureLatencies(ctx); err != nil {
			return p.capture.Explain(err)
		}
		return nil
	})
}

// measureLatencies has the whole pipeline running throughout, but watches Kafka
// and history in turn: on few cores, polling history would slow the consumer.
func (p *pipeline) measureLatencies(ctx context.Context) error {
	consumer, err := p.broker.connect(kgo.ConsumeTopics(p.dataTopic()), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.MetadataMinAge(100*time.Millisecond))
	if err != nil {
		return err
	}
	defer consumer.Close()
	warmUp, err := p.observeUnderLoad(ctx, latencyWarmUp, observeTopic(consumer))
	if err != nil {
		return err
	}
	if p.report.toConsumer, err = p.observeUnderLoad(ctx, p.latencyFor, observeTopic(consumer)); err != nil {
		return err
	}
	consumer.Close()

	if err := p.expectHistory(ctx, int64(len(warmUp.delays)+len(p.report.toConsumer.delays))); err != nil {
		return err
	}
	loaded, err := p.queryNumber(ctx, "SELECT max(gsn) FROM "+rowChanges)
	if err != nil {
		return err
	}
	p.report.toQuery, err = p.observeUnderLoad(ctx, p.latencyFor, p.observeHistory(loaded))
	return err
}

// observeUnderLoad writes for the given time, and waits to see every change.
func (p *pipeline) observeUnderLoad(ctx context.Context, length time.Duration, observe observer) (*latencies, error) {
	ctx, cancel := context.WithTimeout(ctx, length+stallLimit)
	defer cancel()
	group, ctx := errgroup.WithContext(ctx)
	transactions := int64(length.Seconds() * transactionsPerSecond)
	var measured latencies
	group.Go(func() error {
		began := time.Now()
		err := p.write(ctx, transactions)
		measured.rate = float64(transactions) / time.Since(began).Seconds()
		return err
	})
	group.Go(func() error {
		for int64(len(measured.delays)) < transactions {
			commits, err := observe(ctx)
			if err != nil {
				return fmt.Errorf("after %d of %d changes: %w", len(measured.delays), transactions, err)
			}
			for _, commit := range commits {
				measured.delays = append(measured.delays, time.Since(commit))
			}
		}
		return expectCount("changes", int64(len(measured.delays)), transactions)
	})
	if err := group.Wait(); err != nil {
		return nil, err
	}
	slices.Sort(measured.delays)
	return &measured, nil
}

// write commits one-row transactions on a fixed schedule, which a slow one does not shift.
func (p *pipeline) write(ctx context.Context, transactions int64) error {
	const insert = "INSERT INTO " + database + ".sbtest1 (k, c, pad) " +
		"VALUES (RAND() * 1e6, LEFT(SHA2(RAND(), 512), 120), LEFT(SHA2(RAND(), 256), 60))"
	began := time.Now()
	var claimed atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	for range writers {
		group.Go(func() error {
			for n := claimed.Add(1); n <= transactions; n = claimed.Add(1) {
				time.Sleep(time.Until(began.Add(time.Duration(n) * time.Second / transactionsPerSecond)))
				if _, err := p.source.DB.ExecContext(ctx, insert); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}

func observeTopic(consumer *kgo.Client) observer {
	return func(ctx context.Context) ([]time.Time, error) {
		fetches := consumer.PollFetches(ctx)
		var commits []time.Time
		for record := range fetches.RecordsAll() {
			var message struct {
				Tidemark struct{ CommitTime int64 } `json:"_tidemark"`
			}
			if err := json.Unmarshal(record.Value, &message); err != nil {
				return nil, err
			}
			commits = append(commits, time.UnixMicro(message.Tidemark.CommitTime))
		}
		return commits, fetches.Err()
	}
}

// observeHistory watches the changes after a gsn, which may arrive in any order.
func (p *pipeline) observeHistory(complete int64) observer {
	ahead := map[int64]bool{}
	return func(ctx context.Context) ([]time.Time, error) {
		time.Sleep(queryInterval)
		rows, err := p.clickHouse.Query(ctx, fmt.Sprintf(
			"SELECT gsn, toUnixTimestamp64Micro(commit_time) FROM %s AND gsn > %d", rowChanges, complete))
		if err != nil {
			return nil, err
		}
		var commits []time.Time
		for row := range strings.Lines(rows) {
			var gsn, commit int64
			if _, err := fmt.Sscan(row, &gsn, &commit); err != nil {
				return nil, err
			}
			if !ahead[gsn] {
				ahead[gsn] = true
				commits = append(commits, time.UnixMicro(commit))
			}
		}
		for ahead[complete+1] {
			complete++
			delete(ahead, complete)
		}
		return commits, nil
	}
}
