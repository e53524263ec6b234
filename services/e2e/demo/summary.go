package main

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"text/tabwriter"

	"github.com/ClickHouse/clickhouse-go/v2"

	"github.com/tidemark-cdc/tidemark/services/e2e/oracle"
)

// comparison sets MySQL's tables beside those rebuilt from history alone.
type comparison struct {
	selected, replayed map[string][]oracle.Row
	// changes counts history's rows by table and operation.
	changes map[[2]string]int
}

func openHistory(url string) (*sql.DB, error) {
	options, err := clickhouse.ParseDSN(url)
	if err != nil {
		return nil, err
	}
	return clickhouse.OpenDB(options), nil
}

// compare returns an error if the two differ, and whatever it learned either way.
func compare(ctx context.Context, source, history *sql.DB) (comparison, error) {
	c := comparison{changes: map[[2]string]int{}}
	var (
		replay                   oracle.Replay
		table, op, before, after string
	)
	err := oracle.Query(ctx, history, []any{&table, &op, &before, &after}, func() error {
		var images [2]oracle.Row
		for i, image := range []string{before, after} {
			if image == "" {
				continue
			}
			if err := json.Unmarshal([]byte(image), &images[i]); err != nil {
				return err
			}
		}
		c.changes[[2]string{table, op}]++
		return replay.Apply(table, images[0], images[1])
	}, "SELECT table, toString(op), before, after FROM history WHERE database = ? AND op IN ('INSERT', 'UPDATE', 'DELETE') ORDER BY gsn", shopDatabase)
	if err != nil {
		return c, fmt.Errorf("replay history: %w", err)
	}
	c.replayed = replay.Tables()
	if c.selected, err = oracle.Select(ctx, source, shopDatabase); err != nil {
		return c, fmt.Errorf("read MySQL: %w", err)
	}
	if diff := oracle.Diff(c.selected, c.replayed); diff != "" {
		return c, fmt.Errorf("MySQL and history differ:\n%s", diff)
	}
	return c, nil
}

func (c comparison) print(out io.Writer) {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	defer w.Flush()
	fmt.Fprintln(w, "\ntable\tinserts\tupdates\tdeletes\trows from history\trows in MySQL")
	for _, table := range slices.Sorted(maps.Keys(c.selected)) {
		count := func(op string) int { return c.changes[[2]string{table, op}] }
		fmt.Fprintf(w, "%s.%s\t%d\t%d\t%d\t%d\t%d\n", shopDatabase, table,
			count("INSERT"), count("UPDATE"), count("DELETE"), len(c.replayed[table]), len(c.selected[table]))
	}
}
