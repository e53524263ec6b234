package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"slices"
	"strings"
	"time"

	"github.com/tidemark-cdc/tidemark/services/internal/store/history"
)

// The first is history's own.
var sortKeys = []string{
	"source, epoch, gsn",
	"database, table, source, epoch, gsn",
	"database, table, key, source, epoch, gsn",
}

const (
	sortKeyRows   = 10_000_000
	sortKeyTables = 200
	auditRange    = 100_000
)

// sortKeyResult is how history does under one sort key.
type sortKeyResult struct {
	key                string
	load, trail, audit time.Duration
	bytes              int64
}

// compareSortKeys fills a copy of history with generated updates under each key,
// four to a row on average, and queries it through a copy of the view.
func compareSortKeys(ctx context.Context, t *trial) error {
	p := &pipeline{trial: t}
	defer p.close()
	if err := p.startLoader(ctx); err != nil {
		return err
	}
	view, err := p.clickHouse.Query(ctx, "SELECT as_select FROM system.tables WHERE name = 'history' FORMAT TSVRaw")
	if err != nil {
		return err
	}
	rows := int(sortKeyRows * t.scale)
	for _, key := range sortKeys {
		log.Printf("sorting %d rows of history by (%s)", rows, key)
		r := sortKeyResult{key: key}
		if _, err := p.timeQueries(ctx, "DROP TABLE IF EXISTS trial_rows SYNC",
			"CREATE TABLE trial_rows AS "+historyDatabase+".history_rows ENGINE = ReplacingMergeTree PARTITION BY toDate(time) ORDER BY ("+key+")",
			"CREATE OR REPLACE VIEW trial AS "+strings.ReplaceAll(view, historyDatabase+".history_rows", "trial_rows")); err != nil {
			return err
		}
		if r.load, err = p.timeQueries(ctx, fmt.Sprintf(`INSERT INTO trial_rows (source, epoch, gsn, uow, time, commit_time, op, database, table, key, after, loaded_at)
			WITH intHash64(number) %% %d AS id
			SELECT 'main', 1, number + 1, intDiv(number, 4) + 1, addMicroseconds(toDateTime64('2027-01-01', 6, 'UTC'), number * 100) AS time, time, 'UPDATE',
				'shop', concat('t', id %% %d), concat('["', id, '"]'), concat('{"id":"', id, '","c":"', hex(MD5(toString(number))), hex(MD5(toString(id))), '"}'), now()
			FROM numbers(%d)`, rows/4, sortKeyTables, rows), "OPTIMIZE TABLE trial_rows FINAL"); err != nil {
			return err
		}
		if r.trail, err = p.medianQuery(ctx, func(i int) string {
			id := i * rows / 40
			return fmt.Sprintf(`SELECT * FROM trial WHERE database = 'shop' AND table = 't%d' AND key = '["%d"]' ORDER BY gsn`, id%sortKeyTables, id)
		}); err != nil {
			return err
		}
		if r.audit, err = p.medianQuery(ctx, func(i int) string {
			return fmt.Sprintf("SELECT database, table, count(), sum(%s), sum(%s) FROM trial WHERE source = 'main' AND epoch = 1 AND gsn > %d AND gsn <= %[3]d + %d GROUP BY ALL",
				history.IdentityHash, history.ContentHash, i*rows/10, auditRange)
		}); err != nil {
			return err
		}
		if r.bytes, err = p.queryNumber(ctx, "SELECT sum(bytes_on_disk) FROM system.parts WHERE active AND table = 'trial_rows'"); err != nil {
			return err
		}
		t.report.sortKeys = append(t.report.sortKeys, r)
	}
	return nil
}

func (p *pipeline) timeQueries(ctx context.Context, queries ...string) (time.Duration, error) {
	began := time.Now()
	for _, query := range queries {
		if _, err := p.clickHouse.Query(ctx, query); err != nil {
			return 0, err
		}
	}
	return time.Since(began), nil
}

func (p *pipeline) medianQuery(ctx context.Context, query func(i int) string) (time.Duration, error) {
	times := make([]time.Duration, 7)
	for i := range times {
		var err error
		if times[i], err = p.timeQueries(ctx, query(i+1)); err != nil {
			return 0, err
		}
	}
	slices.Sort(times)
	return times[len(times)/2], nil
}

func printSortKeys(w io.Writer, results []sortKeyResult) {
	if len(results) > 0 {
		fmt.Fprintf(w, "\nsort key\tload and merge\tone row's trail\tsums of %d changes\tMB\n", auditRange)
	}
	for _, r := range results {
		fmt.Fprintf(w, "%s\t%.1f s\t%d ms\t%d ms\t%.0f\n", r.key, r.load.Seconds(), r.trail.Milliseconds(), r.audit.Milliseconds(), float64(r.bytes)/1e6)
	}
}
