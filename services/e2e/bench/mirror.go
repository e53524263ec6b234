package main

import (
	"context"
	"fmt"
	"math"

	"github.com/tidemark-cdc/tidemark/services/internal/platform/clickhouse"
	"github.com/tidemark-cdc/tidemark/services/internal/store/mirror"
)

func drainIntoMirror(ctx context.Context, t *trial) (result, error) {
	p := &pipeline{trial: t}
	defer p.close()
	if err := p.startLoader(ctx, "--mirror", database+".*"); err != nil {
		return result{}, err
	}
	cfg, err := clickhouse.ParseURL(p.clickHouse.URL(historyDatabase), "")
	if err != nil {
		return result{}, err
	}
	if p.mirrors, err = mirror.Open(ctx, cfg); err != nil {
		return result{}, err
	}
	defer p.mirrors.Close()
	r, err := p.drain(ctx)
	if err == nil {
		err = p.expectHistory(ctx, t.source.binlog.Changes)
	}
	if err != nil {
		return result{}, err
	}
	return r, p.expectMirrors(ctx)
}

// mirrorPosition returns the gsn that every table's mirror has reached.
func (p *pipeline) mirrorPosition(ctx context.Context) (int64, error) {
	mirrored, err := p.mirrors.Tables(ctx)
	if err != nil || len(mirrored) < tables {
		return 0, err
	}
	lowest := int64(math.MaxInt64)
	for _, table := range mirrored {
		lowest = min(lowest, int64(table.Sources["main"].GSN))
	}
	return lowest, nil
}

// expectMirrors compares each mirror with the last change of each row in history.
// MySQL has more, where the binlog does not go back to the tables' creation.
func (p *pipeline) expectMirrors(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, stallLimit)
	defer cancel()
	return p.loader.Await(ctx, func(ctx context.Context) error {
		for table := 1; table <= tables; table++ {
			want, err := p.clickHouse.Query(ctx, fmt.Sprintf(`SELECT count(), sum(toInt64(JSONExtractString(last, 'k')))
				FROM (SELECT argMax(after, gsn) AS last FROM %s AND table = 'sbtest%d' GROUP BY key) WHERE last != ''`, rowChanges, table))
			if err != nil {
				return err
			}
			got, err := p.clickHouse.Query(ctx, fmt.Sprintf("SELECT count(), sum(k) FROM %s_%s.sbtest%d", historyDatabase, database, table))
			if err != nil {
				return err
			}
			if got != want {
				return fmt.Errorf("the mirror of sbtest%d has the count and sum %s, and history %s", table, got, want)
			}
		}
		return nil
	})
}
