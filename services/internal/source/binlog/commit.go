package binlog

import (
	"errors"
	"fmt"

	"github.com/tidemark-cdc/tidemark/sdk/change"
)

// Commit is what the event that opens a transaction says of it.
type Commit struct {
	GTID GTID
	// Original is when the transaction first committed, and Immediate when it
	// did on this server. They differ only if it was replicated.
	Original, Immediate change.Micros
	// Coarse says that a time is the header's, in whole seconds, as MariaDB and
	// MySQL before 8.0 log no other.
	Coarse bool
	// Begun says that the event stands for BEGIN, as it may in MariaDB.
	Begun bool
	// MayRollBack says that rows may be followed by ROLLBACK or ROLLBACK TO. That
	// holds for all of MariaDB's transactions: it logs undone rows beside a
	// temporary table, and its flags then still say purely transactional.
	MayRollBack bool
	// XID is set where MariaDB's group ends in XA PREPARE. It is spelled as in
	// the statement that will commit it.
	XID string
}

// Parse reads a GTID event of any type.
func (t *Commit) Parse(e *Event) error {
	*t = Commit{}
	c := cursor{rest: e.Body}
	switch e.Type {
	case TaggedGTIDEvent:
		t.parseTagged(&c)
	case MariaGTIDEvent:
		t.parseMaria(&c, e.ServerID)
	default:
		t.parsePlain(&c)
	}
	logged := change.Micros(e.Timestamp) * 1e6
	if t.Immediate <= 0 {
		t.Immediate, t.Coarse = logged, true
	}
	if t.Original <= 0 {
		t.Original, t.Coarse = logged, true
	}
	if !c.short && !t.GTID.possible() {
		return errors.New("the event holds an impossible GTID")
	}
	return c.err()
}

func (t *Commit) parsePlain(c *cursor) {
	const clockSize, timeSize, hasOriginal = 17, 7, 1 << 55
	c.bytes(1)
	copy(t.GTID.Server[:], c.bytes(16))
	t.GTID.Number = c.fixed(8)
	if len(c.rest) < clockSize+timeSize {
		return
	}
	c.bytes(clockSize)
	stamp := c.fixed(timeSize)
	t.Immediate = change.Micros(stamp &^ hasOriginal)
	t.Original = t.Immediate
	if stamp&hasOriginal != 0 {
		t.Original = change.Micros(c.fixed(timeSize))
	}
}

// parseTagged reads numbered fields, of which those not needed come last.
func (t *Commit) parseTagged(c *cursor) {
	const server, number, tag, immediate, original = 1, 2, 3, 6, 7
	for range 3 { // the encoding's version, its size, the last field that matters
		c.varying()
	}
	for len(c.rest) > 0 {
		switch field := c.varying(); {
		case field == server:
			for i := range t.GTID.Server {
				t.GTID.Server[i] = byte(c.varying())
			}
		case field == number:
			t.GTID.Number = c.varying() >> 1 // the low bit is the sign
		case field == tag:
			t.GTID.Tag = string(c.bytes(c.varying()))
		case field == immediate:
			t.Immediate = change.Micros(c.varying())
			t.Original = t.Immediate
		case field == original:
			t.Original = change.Micros(c.varying())
		case field > original:
			return
		default:
			c.varying()
		}
	}
}

func (t *Commit) parseMaria(c *cursor, serverID uint32) {
	const standalone, groupCommitted, preparedXA = 0x01, 0x02, 0x40
	t.GTID = GTID{MariaDB: true, ServerID: serverID, Number: c.fixed(8), Domain: uint32(c.fixed(4))}
	flags := c.fixed(1)
	t.Begun = flags&standalone == 0
	t.MayRollBack = t.Begun
	if flags&groupCommitted != 0 {
		c.bytes(8)
	}
	if flags&preparedXA != 0 {
		t.XID = c.xid(1)
	}
}

// XAPrepare reads the event that ends the first phase of an XA transaction, or
// the whole of it if onePhase is set. The xid is spelled as statements log it,
// but has only the low 32 bits of the format number, which MySQL lets be larger.
func XAPrepare(e *Event) (xid string, onePhase bool, err error) {
	c := cursor{rest: e.Body}
	onePhase = c.fixed(1) != 0
	xid = c.xid(4)
	return xid, onePhase, c.err()
}

// xid reads an XA transaction's name, whose two lengths take lengthSize bytes each.
func (c *cursor) xid(lengthSize uint64) string {
	format, globalSize, branchSize := c.fixed(4), c.fixed(lengthSize), c.fixed(lengthSize)
	return fmt.Sprintf("X'%x',X'%x',%d", c.bytes(globalSize), c.bytes(branchSize), format)
}
