package ingest

import (
	"maps"
	"slices"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/mysql"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog"
)

// maxPrepared keeps the checkpoint small. The commit of an XA transaction that
// found no room is reported as a gap.
const maxPrepared = 2500

// prepared holds the XA transactions that await their commit, by xid.
type prepared struct {
	byXID map[string]*held
	bytes int
}

func (p *prepared) add(xid string, h *held) {
	p.take(xid)
	if p.byXID == nil {
		p.byXID = map[string]*held{}
	}
	if len(p.byXID) < maxPrepared {
		p.byXID[xid] = h
		p.bytes += cap(h.events)
	}
}

func (p *prepared) take(xid string) *held {
	h := p.byXID[xid]
	if h != nil {
		delete(p.byXID, xid)
		p.bytes -= cap(h.events)
	}
	return h
}

func (p *prepared) stored() (list []*tidemarkv1.PreparedTransaction) {
	for _, xid := range slices.Sorted(maps.Keys(p.byXID)) {
		h := p.byXID[xid]
		list = append(list, &tidemarkv1.PreparedTransaction{Xid: xid, Gtid: h.gtid.String(), File: h.place.File, FileCreated: h.place.Created, Offset: h.place.Offset, Digest: h.digest})
	}
	return list
}

func (p *prepared) restore(list []*tidemarkv1.PreparedTransaction) {
	*p = prepared{}
	for _, t := range list {
		gtid, _ := binlog.ParseGTID(t.GetGtid()) // none, if the server assigns none
		p.add(t.GetXid(), &held{place: binlog.Place{Position: mysql.Position{File: t.GetFile(), Offset: t.GetOffset()}, Created: t.GetFileCreated()}, gtid: gtid, digest: t.GetDigest()})
	}
}

// moved forgets the places, which were another server's.
func (p *prepared) moved() {
	for _, h := range p.byXID {
		*h = held{gtid: h.gtid}
	}
}

// room returns the memory left for the open transaction's held events.
func (s *sequencer) room() int { return s.maxHeld - s.prepared.bytes }

// prepare ends the first phase. Nothing is published unless it is the only one.
func (s *sequencer) prepare(e *binlog.Event) error {
	_, onePhase, err := binlog.XAPrepare(e)
	if err != nil || onePhase {
		return damaged(err)
	}
	t := &s.txn
	h := t.unread()
	if t.held != nil {
		h, t.held = *t.held, nil
		h.events = slices.Clone(h.events)
	}
	// The event's own xid lacks the high bits of the format.
	s.prepared.add(t.xid, &h)
	return nil
}

// commitPrepared publishes an XA transaction's rows as those of the open one.
func (s *sequencer) commitPrepared(e *binlog.Event, xid string) error {
	h := s.prepared.byXID[xid]
	if h == nil {
		return s.addNotice(e, change.Gap, change.Name{}, "an XA transaction committed whose rows were logged before capture started reading")
	}
	// It stays prepared, and unspoilt, until the checkpoint passes its commit.
	again := *h
	if again.place.File == "" {
		if err := s.locate(&again); err != nil {
			return err
		}
	}
	s.txn.file = again.place.File
	return s.release(&again)
}
