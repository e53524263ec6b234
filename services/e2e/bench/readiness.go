package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tidemark-cdc/tidemark/services/internal/platform/embedded/host"
)

const (
	fleetTables  = 19_000
	rowsPerTable = 50
	questions    = 10_000
	instants     = 30
)

// readinessResult is how quality does with many tables.
type readinessResult struct {
	tables, changes       int
	pipelineCPU, auditCPU time.Duration
	oneTable, allTables   *latencies
	whenIdle, whenBusy    *latencies
	restart               time.Duration
}

// generateFleet makes tables like sysbench's, each with a few rows.
func generateFleet(ctx context.Context, dir string, tables int) error {
	log.Printf("creating %d tables in %s", tables, dir)
	server, err := startMySQL(ctx, dir, "--innodb-file-per-table=OFF", "--innodb-buffer-pool-size=1G", "--innodb-redo-log-capacity=512M")
	if err != nil {
		return err
	}
	defer server.Close()
	if _, err := server.DB.ExecContext(ctx, "CREATE DATABASE "+database); err != nil {
		return err
	}
	for i := range tables {
		_, err := server.DB.ExecContext(ctx, fmt.Sprintf(`CREATE TABLE %[1]s (id INT PRIMARY KEY AUTO_INCREMENT, k INT, c CHAR(120), pad CHAR(60));
			INSERT INTO %[1]s (k, c, pad) WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < %[2]d)
			SELECT RAND() * 1e6, LEFT(SHA2(RAND(), 512), 120), LEFT(SHA2(RAND(), 256), 60) FROM n`, tableName(i), rowsPerTable))
		if err != nil {
			return err
		}
	}
	return server.Stop()
}

func (b *bench) measureReadiness(ctx context.Context) error {
	tables := max(1, int(fleetTables*b.scale))
	cached, err := host.Install(ctx, fmt.Sprint("bench-tables-", tables), func(dir string) error { return generateFleet(ctx, dir, tables) })
	if err != nil {
		return err
	}
	// The measurement writes, so it gets a copy.
	dir := filepath.Join(b.dir, readiness)
	if err := os.CopyFS(dir, os.DirFS(cached)); err != nil {
		return err
	}
	server, err := startMySQL(ctx, dir)
	if err != nil {
		return err
	}
	defer server.Close()
	server.DB.SetMaxIdleConns(writers)
	return b.inTrial(ctx, &source{MySQL: server, binlog: binlog{Changes: int64(tables * rowsPerTable)}}, func(t *trial) error {
		p := &pipeline{trial: t}
		defer p.close()
		r := &readinessResult{tables: tables, changes: tables * rowsPerTable}
		if err := p.measureAudit(ctx, r); err != nil {
			return err
		}
		if err := p.measureAnswers(ctx, r); err != nil {
			return p.quality.Explain(err)
		}
		b.report.readiness = r
		return nil
	})
}

// measureAudit loads first and audits afterwards, as both share ClickHouse and the broker.
func (p *pipeline) measureAudit(ctx context.Context, r *readinessResult) error {
	log.Print("loading, and then auditing")
	if err := p.startLoader(ctx); err != nil {
		return err
	}
	loading, err := p.drain(ctx)
	if err != nil {
		return err
	}
	for process, usage := range loading.usage {
		if process != "mysqld" {
			r.pipelineCPU += usage.CPU
		}
	}
	if err := p.expectHistory(ctx, p.source.binlog.Changes); err != nil {
		return err
	}
	pids := map[string]int{"clickhouse": p.clickHouse.PID(), "broker": p.broker.Process.PID()}
	before, err := usageOf(pids)
	if err != nil {
		return err
	}
	if _, err := p.startQuality(ctx); err != nil {
		return err
	}
	pids["quality"] = p.quality.PID()
	auditing, err := usageSince(pids, before)
	for _, usage := range auditing {
		r.auditCPU += usage.CPU
	}
	return err
}

// startQuality returns how long it took until the present was ready.
func (p *pipeline) startQuality(ctx context.Context) (_ time.Duration, err error) {
	began := time.Now()
	if p.quality, err = p.start("quality", "--clickhouse", p.clickHouse.URL(historyDatabase)); err != nil {
		return 0, err
	}
	ctx, cancel := context.WithTimeout(ctx, stallLimit)
	defer cancel()
	err = p.quality.Await(ctx, func(ctx context.Context) error { return p.askReady(ctx, database+".*", began) })
	return time.Since(began), err
}

// askReady fails unless the answer is, or soon becomes, "ready".
func (p *pipeline) askReady(ctx context.Context, table string, until time.Time) error {
	_, err := p.quality.Get(ctx, "/v1/ready?"+url.Values{"table": {table}, "until": {until.Format(time.RFC3339Nano)}, "wait": {"30s"}}.Encode())
	return err
}

func (p *pipeline) measureAnswers(ctx context.Context, r *readinessResult) (err error) {
	log.Print("asking for readiness")
	past := time.Now().Add(-time.Second)
	ask := func(table func() string, until func() time.Time) func() error {
		return func() error { return p.askReady(ctx, table(), until()) }
	}
	anyTable, allTables := func() string { return tableName(rand.IntN(r.tables)) }, func() string { return database + ".*" }
	if err := p.askReady(ctx, anyTable(), past); err != nil {
		return err
	}
	if r.oneTable, err = timeEach(questions, 0, ask(anyTable, func() time.Time { return past })); err != nil {
		return err
	}
	if r.allTables, err = timeEach(questions, 0, ask(allTables, func() time.Time { return past })); err != nil {
		return err
	}
	const pause = 500 * time.Millisecond
	if r.whenIdle, err = timeEach(instants, pause, ask(anyTable, time.Now)); err != nil {
		return err
	}
	writing, stop := context.WithCancel(ctx)
	var writer errgroup.Group
	writer.Go(func() error { return p.write(writing, 1<<40) })
	r.whenBusy, err = timeEach(instants, pause, ask(func() string { return tableName(0) }, time.Now))
	stop()
	if failure := writer.Wait(); err != nil || !errors.Is(failure, context.Canceled) {
		return errors.Join(err, failure)
	}
	p.quality.Kill()
	r.restart, err = p.startQuality(ctx)
	return err
}

// timeEach times calls, with random pauses so that they fall in step with nothing.
func timeEach(calls int, pause time.Duration, call func() error) (*latencies, error) {
	var measured latencies
	for range calls {
		time.Sleep(rand.N(pause + 1))
		began := time.Now()
		if err := call(); err != nil {
			return nil, err
		}
		measured.delays = append(measured.delays, time.Since(began))
	}
	slices.Sort(measured.delays)
	return &measured, nil
}

func (r *readinessResult) printTargets(w io.Writer) {
	if r == nil {
		return
	}
	line := func(measure string, l *latencies, target time.Duration) {
		at := func(percentile int) time.Duration { return l.percentile(percentile).Round(10 * time.Microsecond) }
		printTarget(w, measure, fmt.Sprintf("p50 %s, p99 %s, max %s", at(50), at(99), at(100)), fmt.Sprint("p99 at most ", target), at(99) <= target)
	}
	line(fmt.Sprintf("an answer about one of %d tables", r.tables), r.oneTable, 5*time.Millisecond)
	line("an answer about all of them", r.allTables, 5*time.Millisecond)
	line("now to ready, idle", r.whenIdle, 2*time.Second)
	line(fmt.Sprintf("now to ready, at %d/s", transactionsPerSecond), r.whenBusy, 2*time.Second)
	share := r.auditCPU.Seconds() / r.pipelineCPU.Seconds()
	printTarget(w, fmt.Sprintf("CPU of auditing %d changes over the pipeline's", r.changes),
		fmt.Sprintf("%.3f (%.1f s of %.1f s)", share, r.auditCPU.Seconds(), r.pipelineCPU.Seconds()), "under 0.2", share < 0.2)
	fmt.Fprintf(w, "kill -9 of quality to ready\t%.1f s\t\t\n", r.restart.Seconds())
}
