// Package change is the model that every part of Tidemark shares: a numbered
// change, the rows it carries and the definition of their table.
package change

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Op says what a change did. The numbers are stored in history and enter the
// ledger's sums, so they never change.
type Op uint8

// Row changes come first; the rest are notices.
const (
	Insert    Op = 1
	Update    Op = 2
	Delete    Op = 3
	Snapshot  Op = 4
	DDL       Op = 5
	Truncate  Op = 6
	Statement Op = 7 // rows changed, but the log does not say which
	Gap       Op = 8 // changes may be missing from the stream
)

var opNames = [...]string{
	Insert: "INSERT", Update: "UPDATE", Delete: "DELETE", Snapshot: "SNAPSHOT",
	DDL: "DDL", Truncate: "TRUNCATE", Statement: "STATEMENT", Gap: "GAP",
}

func (o Op) String() string {
	if o < Insert || o > Gap {
		return "Op(" + strconv.Itoa(int(o)) + ")"
	}
	return opNames[o]
}

// IsNotice reports whether changes of this kind carry a statement and no rows.
func (o Op) IsNotice() bool { return o >= DDL }

// HasBefore reports whether changes of this kind carry the row as it was.
func (o Op) HasBefore() bool { return o == Update || o == Delete }

// HasAfter reports whether changes of this kind carry the row as it became.
func (o Op) HasAfter() bool { return o == Insert || o == Update || o == Snapshot }

// ID is a change's identity. It is never reused.
type ID struct {
	Source string
	// Epoch names one unbroken stream of the source.
	Epoch uint64
	// GSN counts the epoch's changes from 1, without gaps.
	GSN uint64
}

func (id ID) String() string { return fmt.Sprintf("%s/%d/%d", id.Source, id.Epoch, id.GSN) }

// Micros is an instant in microseconds since 1970, MySQL's own resolution.
type Micros int64

// MicrosOf converts t.
func MicrosOf(t time.Time) Micros { return Micros(t.UnixMicro()) }

// ParseMicros reads an RFC 3339 time after 1970, where a space may stand for the T.
func ParseMicros(text string) (Micros, error) {
	t, err := time.Parse(time.RFC3339Nano, strings.Replace(text, " ", "T", 1))
	if err != nil || t.Year() <= 1970 {
		return 0, fmt.Errorf("%.40q must be an RFC 3339 time after 1970 with its zone, such as 2027-01-01T23:59:59Z", text)
	}
	return MicrosOf(t), nil
}

// Time returns the instant in UTC.
func (m Micros) Time() time.Time { return time.UnixMicro(int64(m)).UTC() }

// Origin says where in MySQL's log a change was found. All of it can repeat or
// run backwards, so it is information and never a key or a version.
type Origin struct {
	Host     string
	ServerID uint32
	Thread   uint32
	GTID     string // empty where the server assigns none
	File     string
	Position uint64 // where the event begins in File
	Row      uint32 // the row's index in that event
	Bytes    uint64 // the change's share of the log
}

// Change is one row change or one notice. Producers reuse a Change and its
// rows, so a receiver copies whatever it keeps.
type Change struct {
	ID
	// UOW numbers the epoch's transactions from 1, without gaps.
	UOW uint64
	// Time never decreases along a stream, and is what watermarks speak of.
	Time Micros
	// CommitTime is the commit as the original server's clock saw it.
	CommitTime Micros
	Op         Op
	// KeyChange marks both halves of an update of the primary key: a Delete,
	// and an Insert with the next GSN.
	KeyChange bool
	// Table has names only when the change is a notice.
	Table *Table
	// Before and After hold no cells where Op has no such image.
	Before, After Row
	// Statement is a notice's SQL text or its explanation, or the SQL that made a
	// row change where the server logs it. It is valid UTF-8.
	Statement string
	// Effect is set in a DDL notice, and in a Statement notice of DDL that also
	// changed rows. It is never changed, so it need not be copied.
	Effect *Effect
	Origin Origin
}

// CopyFrom makes c a copy of other, in c's own memory.
func (c *Change) CopyFrom(other *Change) {
	before, after := c.Before, c.After
	before.copyFrom(&other.Before)
	after.copyFrom(&other.After)
	*c = *other
	c.Before, c.After = before, after
}

// Row returns the image that names the row: After, or Before for a Delete.
func (c *Change) Row() *Row {
	if c.Op == Delete {
		return &c.Before
	}
	return &c.After
}

// Whole reports whether the change's rows have every column.
func (c *Change) Whole() bool { return c.Before.Whole() && c.After.Whole() }

// KeyRow returns the image that gives the value of a column of the primary key,
// or nil if the log left it out. An update that changes the key is never an
// Update, so either of its images will do.
func (c *Change) KeyRow(column int) *Row {
	if row := c.Row(); row.State(column) != Absent {
		return row
	}
	if c.Op == Update && c.Before.State(column) != Absent {
		return &c.Before
	}
	return nil
}

// Size returns the bytes of text in the change's rows, statement and effect.
func (c *Change) Size() int {
	size := len(c.Before.Text) + len(c.After.Text) + len(c.Statement)
	if c.Effect != nil {
		size += c.Effect.Size()
	}
	return size
}
