package verify

import (
	"fmt"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
)

// Verdict is what a comparison found.
type Verdict string

// The verdicts, from the best to the worst.
const (
	Equal Verdict = "equal"
	// Repaired was different, and has been found equal since.
	Repaired Verdict = "repaired"
	// Unknown is "cannot tell".
	Unknown   Verdict = "unknown"
	Different Verdict = "different"
)

// Clean reports whether the two sides were equal in the end.
func (v Verdict) Clean() bool { return v == Equal || v == Repaired }

var gravity = map[Verdict]int{Equal: 1, Repaired: 2, Unknown: 3, Different: 4}

func worse(a, b Verdict) Verdict {
	if gravity[b] > gravity[a] {
		return b
	}
	return a
}

// Report has the worst verdict of its shards.
type Report struct {
	Verdict  Verdict   `json:"verdict"`
	Started  time.Time `json:"started"`
	Finished time.Time `json:"finished"`
	// Shards are in order of table.
	Shards []Shard `json:"shards"`
}

// ByTable sums up each logical table, with the detail of its worst shard.
func (r *Report) ByTable() (tables []*tidemarkv1.Verification) {
	var v *tidemarkv1.Verification
	for i, s := range r.Shards {
		if i == 0 || s.Table != r.Shards[i-1].Table {
			v = &tidemarkv1.Verification{Database: s.Table.Database, Table: s.Table.Table, Started: timestamppb.New(r.Started), Finished: timestamppb.New(r.Finished)}
			tables = append(tables, v)
		}
		v.Rows += s.Rows
		if gravity[s.Verdict] > gravity[Verdict(v.GetVerdict())] {
			v.Verdict, v.Detail = string(s.Verdict), s.Name.String()+": "+s.Summary()
			if s.Repair != nil && s.Repair.Problem != "" {
				v.Detail += "; the repair failed"
			}
		}
	}
	for _, v := range tables {
		if Verdict(v.GetVerdict()) == Equal {
			v.Detail = fmt.Sprint(v.GetRows(), " rows")
		}
		if Verdict(v.GetVerdict()).Clean() {
			v.LastEqual = v.GetStarted()
		}
	}
	return tables
}

// Shard is the result for one physical table. One that was repaired has the
// differences that were first found.
type Shard struct {
	Table   change.Name `json:"table"`
	Source  string      `json:"source"`
	Name    change.Name `json:"shard"`
	Verdict Verdict     `json:"verdict"`
	// Reason says why it cannot be told, or what differs other than rows.
	Reason string `json:"reason,omitempty"`
	// Rows is how many were read from MySQL.
	Rows uint64 `json:"rows"`
	// Lagging counts the rows that differed only as they changed during the comparison.
	Lagging uint64 `json:"lagging"`
	// Missing rows are only in MySQL, and extra ones only in the mirror.
	Missing   uint64 `json:"missing"`
	Extra     uint64 `json:"extra"`
	Different uint64 `json:"different"`
	// Uncompared are the columns whose values the verdict says nothing of.
	Uncompared []Uncompared `json:"uncompared,omitempty"`
	// Keys are some of those rows.
	Keys   []Difference `json:"keys,omitempty"`
	Repair *Repair      `json:"repair,omitempty"`
}

// Uncompared is a protected column. Of a masked one, only whether it is NULL is compared.
type Uncompared struct {
	Name       string            `json:"name"`
	Protection change.Protection `json:"protection"`
}

// Kind says how a row differs.
type Kind string

// The kinds of difference. A table with no key has only the first two.
const (
	MissingRow   Kind = "missing"
	ExtraRow     Kind = "extra"
	DifferentRow Kind = "different"
)

// Difference is one row.
type Difference struct {
	Kind Kind `json:"kind"`
	// Key is as history's column `key`, and empty in a table with none.
	Key string `json:"key,omitempty"`
	// Copies is how many equal rows of a table with no key are missing or extra.
	Copies uint64 `json:"copies,omitempty"`
	// Columns are those that differ or, without a key, all. There are none if the row
	// was written again before they could be read.
	Columns []Cell `json:"columns,omitempty"`

	hash uint64
}

// Cell has the beginning of a column's text on each side, and nil for NULL or no row.
type Cell struct {
	Name   string  `json:"name"`
	Source *string `json:"source"`
	Mirror *string `json:"mirror"`
}

// Repair says what was done to mend a shard.
type Repair struct {
	// Reread and Deleted count the rows that capture published.
	Reread   uint64 `json:"reread"`
	Deleted  uint64 `json:"deleted"`
	Snapshot bool   `json:"snapshot"`
	// Strays counts the stored rows that no change had written, and that were removed.
	Strays uint64 `json:"strays"`
	// Problem says why the repair did not go through.
	Problem string `json:"problem,omitempty"`
}

// Summary says in a few words, with none of the table's values, what was found.
func (s *Shard) Summary() string {
	var parts []string
	for i, n := range []uint64{s.Missing, s.Extra, s.Different} {
		if n > 0 {
			parts = append(parts, fmt.Sprint(n, " ", []Kind{MissingRow, ExtraRow, DifferentRow}[i]))
		}
	}
	switch {
	case parts != nil:
		return fmt.Sprintf("%s, of %d rows", strings.Join(parts, ", "), s.Rows)
	case s.Reason != "":
		return s.Reason
	default:
		return fmt.Sprint(s.Rows, " rows")
	}
}
