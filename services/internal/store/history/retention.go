package history

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/clickhouse"
)

// Retention says how long rows stay, counted from when they were loaded, so that
// old logs do not expire on arrival.
//
// A part left zero keeps what the database has: starting a loader without its
// settings must not shorten retention, and so delete history.
type Retention struct {
	Keep            time.Duration `json:"keep"`
	RecompressAfter time.Duration `json:"recompress_after"`
	// Tables overrides Keep; the first match holds. Empty but not nil, it clears the overrides.
	Tables []TableRetention `json:"tables"`
	// Earlier has the retentions that were in force before, each until it Ended.
	// What they removed does not come back.
	Earlier []Retention `json:"earlier,omitempty"`
	Ended   time.Time   `json:"ended,omitzero"`
}

// TableRetention is how long the rows of some logical tables stay.
type TableRetention struct {
	Pattern string        `json:"pattern"`
	Keep    time.Duration `json:"keep"`
}

// DefaultRetention is what the first migration gives history.
var DefaultRetention = Retention{Keep: 30 * 24 * time.Hour, RecompressAfter: 24 * time.Hour}

const retentionSetting = "retention/1"

// Retention returns what is in force.
func (s *Store) Retention(ctx context.Context) (Retention, error) {
	var stored string
	current := DefaultRetention
	err := s.conn.QueryRow(ctx, "SELECT argMax(value, set_at) FROM "+s.table("settings")+" WHERE name = ?", retentionSetting).Scan(&stored)
	if err == nil && stored != "" {
		err = json.Unmarshal([]byte(stored), &current)
	}
	if err != nil {
		return Retention{}, fmt.Errorf("read the retention of %s: %w", s.cfg.Database, err)
	}
	return current, nil
}

// SetRetention applies to the rows already there too, and returns what is then in force.
func (s *Store) SetRetention(ctx context.Context, want Retention) (Retention, error) {
	current, err := s.Retention(ctx)
	if err != nil || want.Keep == 0 && want.RecompressAfter == 0 && want.Tables == nil {
		return current, err
	}
	want.Keep, want.RecompressAfter = cmp.Or(want.Keep, current.Keep), cmp.Or(want.RecompressAfter, current.RecompressAfter)
	if want.Tables == nil {
		want.Tables = current.Tables
	}
	rule, err := want.rule()
	if err != nil {
		return current, err
	}
	if old, _ := current.rule(); old == rule {
		return current, nil
	}
	if err := s.conn.Exec(ctx, "ALTER TABLE "+s.table("history_rows")+" MODIFY TTL "+rule+" SETTINGS alter_sync = 0"); err != nil {
		return current, fmt.Errorf("change the retention of %s: %w", s.cfg.Database, err)
	}
	want.Earlier = append(want.Earlier, current.Earlier...)
	want.Earlier = append(want.Earlier, Retention{Keep: current.Keep, Tables: current.Tables, Ended: time.Now().UTC()})
	stored, err := json.Marshal(want)
	if err != nil {
		return current, err
	}
	return want, s.insertRows(ctx, "settings", "name, value", [][]any{{retentionSetting, string(stored)}})
}

func (r Retention) rule() (string, error) {
	keep := seconds(r.Keep)
	if len(r.Tables) > 0 {
		var cases []string
		for _, t := range r.Tables {
			pattern, err := change.ParsePattern(t.Pattern, false)
			if err != nil {
				return "", err
			}
			database, table := pattern.Expressions()
			cases = append(cases, fmt.Sprintf("match(database, %s) AND match(table, %s), %s", clickhouse.Quote(database), clickhouse.Quote(table), seconds(t.Keep)))
		}
		keep = "multiIf(" + strings.Join(cases, ", ") + ", " + keep + ")"
	}
	return fmt.Sprintf("loaded_at + toIntervalSecond(%s) RECOMPRESS CODEC(ZSTD(3)), loaded_at + toIntervalSecond(%s)", seconds(r.RecompressAfter), keep), nil
}

func seconds(d time.Duration) string { return fmt.Sprint(int64(d / time.Second)) }

// Keeper returns how long a table's rows stay.
func (r Retention) Keeper() func(change.Name) time.Duration {
	patterns := make([]change.Pattern, len(r.Tables))
	for i, t := range r.Tables {
		patterns[i], _ = change.ParsePattern(t.Pattern, false) // it was checked before it was stored
	}
	return func(name change.Name) time.Duration {
		if i := slices.IndexFunc(patterns, func(p change.Pattern) bool { return p.Match(name) }); i >= 0 {
			return r.Tables[i].Keep
		}
		return r.Keep
	}
}

// Lengths returns each time for which some table's rows stay, the longest last.
func (r Retention) Lengths() []time.Duration {
	lengths := []time.Duration{r.Keep}
	for _, t := range r.Tables {
		lengths = append(lengths, t.Keep)
	}
	slices.Sort(lengths)
	return slices.Compact(lengths)
}
