package canal_test

import (
	"context"
	"database/sql"
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/tidemark-cdc/tidemark/services/e2e/oracle"
)

// writer keeps changing the table t. Every version of a row has a note of its own, such
// as "(10b)" from the second statement of transaction 10, which tells the changes apart.
type writer struct {
	conn *sql.Conn
	// changes are those that were committed, as "UPDATE (10b)".
	changes      []string
	transactions int
}

func (w *writer) transact(ctx context.Context) error {
	w.transactions++
	n := w.transactions
	script := fmt.Sprintf(`BEGIN; INSERT INTO t VALUES (%[1]d, %[1]d %% 7, '(%[1]da)');
		UPDATE t SET id = -id, note = '(%[1]db)' WHERE id = %[1]d; UPDATE t SET note = '(%[1]dc)' WHERE id = -%[1]d;`, n)
	w.changes = append(w.changes, fmt.Sprintf("INSERT (%da)", n), fmt.Sprintf("UPDATE (%db)", n), fmt.Sprintf("UPDATE (%dc)", n))
	if n%3 == 0 {
		script += fmt.Sprintf("DELETE FROM t WHERE id = -%d;", n-2)
		w.changes = append(w.changes, fmt.Sprintf("DELETE (%dc)", n-2))
	}
	_, err := w.conn.ExecContext(ctx, script+"COMMIT")
	return err
}

// keepWriting goes on until stop is called, which then adds one last transaction.
func (w *writer) keepWriting(t *testing.T) (stop func() error) {
	stopping, done := make(chan struct{}), make(chan error, 1)
	go func() {
		for {
			select {
			case <-stopping:
				done <- w.transact(context.Background())
				return
			case <-time.After(200 * time.Millisecond):
				if err := w.transact(context.Background()); err != nil {
					done <- err
					return
				}
			}
		}
	}()
	stop = sync.OnceValue(func() error {
		close(stopping)
		return <-done
	})
	t.Cleanup(func() { _ = stop() })
	return stop
}

// copier is a consumer that was written for Canal, and keeps a copy of the table.
type copier struct {
	rows map[string]oracle.Row
	seen map[string]bool
	// repeated lists the changes that came again, and partitions those of each region.
	repeated   []string
	partitions map[string]map[int32]bool
}

func consume(messages ...[]message) *copier {
	c := &copier{rows: map[string]oracle.Row{}, seen: map[string]bool{}, partitions: map[string]map[int32]bool{}}
	for _, m := range slices.Concat(messages...) {
		if m.IsDdl {
			c.see(m.Type)
		}
		for i, row := range m.Data {
			if m.Type == "UPDATE" && m.Old[i]["id"] != nil {
				delete(c.rows, *m.Old[i]["id"])
			}
			if c.rows[*row["id"]] = row; m.Type == "DELETE" {
				delete(c.rows, *row["id"])
			}
			c.see(m.Type + " " + *row["note"])
			if c.partitions[*row["region"]] == nil {
				c.partitions[*row["region"]] = map[int32]bool{}
			}
			c.partitions[*row["region"]][m.record.Partition] = true
		}
	}
	slices.Sort(c.repeated)
	return c
}

func (c *copier) see(change string) {
	if c.seen[change] {
		c.repeated = append(c.repeated, change)
	}
	c.seen[change] = true
}

func (c *copier) missing(w *writer) []string {
	return slices.DeleteFunc(slices.Clone(w.changes), func(change string) bool { return c.seen[change] })
}

// diff says how the copy differs from MySQL's table.
func (c *copier) diff(t *testing.T, d *destination) string {
	want, err := oracle.Select(t.Context(), d.server.DB, d.Name)
	must(t, err)
	return oracle.Diff(want, map[string][]oracle.Row{"t": slices.Collect(maps.Values(c.rows))})
}
