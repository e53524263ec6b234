package binlog

import (
	"bytes"
	"fmt"
	"unicode/utf8"

	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog/charset"
)

// Query is a logged statement. Its slices are part of the event.
type Query struct {
	Thread   uint32
	Database []byte
	// SQL is in the character set of the client that sent it.
	SQL []byte
	// ErrorCode is not zero for a statement that failed after doing part of its work.
	ErrorCode      uint16
	status         []byte
	threadSpecific bool
	began          uint32
}

// Parse reads a query event, or the event of a LOAD DATA statement.
func (q *Query) Parse(e *Event) error {
	const loadFieldsSize, flagThreadSpecific = 13, 0x04
	q.threadSpecific, q.began = e.Flags&flagThreadSpecific != 0, e.Timestamp
	c := cursor{rest: e.Body}
	q.Thread = uint32(c.fixed(4))
	c.bytes(4) // how long it ran
	databaseSize := c.fixed(1)
	q.ErrorCode = uint16(c.fixed(2))
	statusSize := c.fixed(2)
	if e.Type == ExecuteLoadEvent {
		c.bytes(loadFieldsSize)
	}
	q.status = c.bytes(statusSize)
	q.Database = c.bytes(databaseSize)
	c.bytes(1)
	q.SQL = c.rest
	return c.err()
}

// Switch is a setting that a server does not always log.
type Switch uint8

// The states of a Switch.
const (
	Unstated Switch = iota
	On
	Off
)

// Session is what, apart from its text, decided the effect of a statement.
type Session struct {
	SQLMode uint64
	// The client sent the text in ClientCharset, and the server converted its
	// strings to ConnectionCharset. ServerCharset is the default of a new
	// database. Each is empty where it is not known.
	ClientCharset, ConnectionCharset, ServerCharset string
	// Lossy says that the text had bytes which UTF-8 does not give back.
	Lossy bool
	// ExplicitTimestamps is explicit_defaults_for_timestamp. MySQL states it
	// where it matters, and MariaDB when it is on.
	ExplicitTimestamps Switch
	// ThreadSpecific marks a statement that may have used a temporary table.
	ThreadSpecific bool
	ErrorCode      uint16
	// TimeZone is logged only if the statement used it.
	TimeZone string
	// Began is what NOW() gave, in seconds since 1970. Its Microseconds are logged
	// only if the statement used them.
	Began, Microseconds uint32
	HasMicroseconds     bool
}

// The status variables that are read. Those from 128 on are MariaDB's.
const (
	statusFlags              = 0
	statusSQLMode            = 1
	statusCharsets           = 4
	statusTimeZone           = 5
	statusInvoker            = 11
	statusUpdatedDatabases   = 12
	statusMicroseconds       = 13
	statusExplicitTimestamps = 16
	statusMariaMicroseconds  = 128
	statusAlterPhase         = 130
)

// statusSizes has the sizes of the variables that are passed over. One of size
// zero begins with its length.
var statusSizes = map[uint64]uint64{3: 4, 6: 0, 7: 2, 8: 2, 9: 8, 10: 4, 17: 8, 18: 2, 19: 1, 20: 1, 129: 8}

// status is a query event's status variables.
type status struct {
	Session
	client, connection, server uint64 // collations
	// withoutEffect marks the start or the rollback of MariaDB's two-phase ALTER.
	withoutEffect bool
}

// parseStatus stops at a variable that it does not know, as the servers do.
func parseStatus(variables []byte) (s status) {
	const explicitTimestampsFlag, startOrRollback, tooManyDatabases = 1 << 24, 2 | 8, 254
	for c := (cursor{rest: variables}); len(c.rest) > 0; {
		switch code := c.fixed(1); code {
		case statusFlags:
			if c.fixed(4)&explicitTimestampsFlag != 0 {
				s.ExplicitTimestamps = On
			}
		case statusSQLMode:
			s.SQLMode = c.fixed(8)
		case statusCharsets:
			s.client, s.connection, s.server = c.fixed(2), c.fixed(2), c.fixed(2)
		case statusTimeZone:
			s.TimeZone = string(c.bytes(c.fixed(1)))
		case statusMicroseconds, statusMariaMicroseconds:
			s.Microseconds, s.HasMicroseconds = uint32(c.fixed(3)), true
		case statusInvoker:
			c.bytes(c.fixed(1))
			c.bytes(c.fixed(1))
		case statusUpdatedDatabases:
			for count := c.fixed(1); count > 0 && count != tooManyDatabases; count-- {
				_, c.rest, _ = bytes.Cut(c.rest, []byte{0})
			}
		case statusExplicitTimestamps:
			if s.ExplicitTimestamps = On; c.fixed(1) == 0 {
				s.ExplicitTimestamps = Off
			}
		case statusAlterPhase:
			s.withoutEffect = c.fixed(1)&startOrRollback != 0
			return s
		default:
			size, known := statusSizes[code]
			if !known {
				return s
			}
			if size == 0 {
				size = c.fixed(1)
			}
			c.bytes(size)
		}
	}
	return s
}

// Text returns the statement in UTF-8, and the session that it ran in. MariaDB
// can log an ALTER when it starts and again when it ends: the text is empty
// except where it commits.
func (q *Query) Text() (sql []byte, session Session, err error) {
	s := parseStatus(q.status)
	s.ErrorCode, s.ThreadSpecific, s.Began = q.ErrorCode, q.threadSpecific, q.began
	s.ClientCharset, s.ConnectionCharset, s.ServerCharset = charsetName(s.client), charsetName(s.connection), charsetName(s.server)
	if s.withoutEffect {
		return nil, s.Session, nil
	}
	set := charset.UTF8
	if s.client != 0 && s.ClientCharset != charset.Binary.Name() && !q.writtenByServer() {
		var known bool
		if set, known = charset.ByCollation(s.client); !known {
			return nil, Session{}, fmt.Errorf("a statement is in the unknown collation %d", s.client)
		}
	}
	sql, exact := set.AppendUTF8(nil, q.SQL)
	s.Lossy = !exact
	return sql, s.Session, nil
}

// writtenByServer recognises statements that are in UTF-8 whatever the client used.
func (q *Query) writtenByServer() bool {
	marked := bytes.HasPrefix(q.SQL, []byte("DROP ")) && bytes.HasSuffix(q.SQL, []byte("/* generated by server */")) ||
		bytes.HasPrefix(q.SQL, []byte("TRUNCATE ")) && bytes.HasSuffix(q.SQL, []byte("in-memory table */"))
	return marked && utf8.Valid(q.SQL)
}

func charsetName(collation uint64) string {
	if set, ok := charset.ByCollation(collation); ok {
		return set.Name()
	}
	return ""
}
