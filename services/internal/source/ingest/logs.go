package ingest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sort"
	"strings"
	"time"

	"github.com/tidemark-cdc/tidemark/services/internal/platform/mysql"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog"
)

// log is a source of events. One that has an end gives io.EOF there.
type log interface {
	Next(*binlog.Event) error
	Place() *binlog.Place
	Buffered() bool
	Await(time.Duration) bool
	// Live reports whether the events now come from the server, so that Place
	// can be compared with the server's own positions.
	Live() bool
	Close()
}

type serverLog struct {
	*binlog.Dump
	conn *mysql.Conn
}

func (serverLog) Live() bool { return true }
func (l serverLog) Close()   { l.conn.Close() }

// logs are the binary logs of one server, on it or in copies.
type logs struct {
	ctx context.Context // a log has no other
	// connect is nil where there are only copies.
	connect func(context.Context) (*mysql.Server, error)
	copies  []FileHead
}

// open reads on from a place, or from somewhere earlier in its file. A place
// that does not say when its file was created is on the server.
func (l *logs) open(from binlog.Place) (log, error) {
	if len(l.copies) == 0 {
		return l.dump(from.Position)
	}
	return l.openChain(from)
}

func (l *logs) dump(from mysql.Position) (log, error) {
	if l.connect == nil {
		return nil, lost("%s is not among the files", from.File)
	}
	server, err := l.connect(l.ctx)
	if err != nil {
		return nil, err
	}
	dump, err := binlog.StartDump(server.Conn, from)
	if err != nil {
		server.Close()
		return nil, err
	}
	return serverLog{dump, server.Conn}, nil
}

// index returns the files that the server can send, and where the last one ends.
func (l *logs) index() (files []mysql.File, end mysql.Position, err error) {
	server, err := l.connect(l.ctx)
	if err != nil {
		return nil, end, err
	}
	defer server.Close()
	if end, err = server.End(); err != nil {
		return nil, end, err
	}
	files, err = server.Files()
	if last := slices.IndexFunc(files, func(f mysql.File) bool { return f.Name == end.File }); last >= 0 {
		files = files[:last+1] // there may have been a rotation since
	}
	files = slices.DeleteFunc(files, func(f mysql.File) bool { return f.Size == 0 })
	if err == nil && len(files) == 0 {
		err = lost("MySQL at %s has none of the files that its index lists: run FLUSH BINARY LOGS", server.Address)
	}
	return files, end, err
}

// checkSuccession makes sure that the file which ended at a place is still the
// server's file of that name. If its files are renumbered under a reader that
// lags, the server goes on with whichever now has the next name.
func (l *logs) checkSuccession(end mysql.Position) error {
	const encryptionHeader = 512
	if l.connect == nil {
		return nil
	}
	server, err := l.connect(l.ctx)
	if err != nil {
		return err
	}
	defer server.Close()
	files, err := server.Files()
	if err != nil {
		return err
	}
	if err := mysql.CheckIndex(files).Err(); err != nil {
		return err
	}
	for _, f := range files {
		if f.Name == end.File && f.Size != 0 && f.Size != end.Offset && f.Size != end.Offset+encryptionHeader {
			return lost("the server's %s now has %d bytes, so it is not the file that was read: %w", f.Name, f.Size, errReplaced)
		}
	}
	return nil
}

func hasFile(files []mysql.File, name string) bool {
	return slices.ContainsFunc(files, func(f mysql.File) bool { return f.Name == name })
}

// sizeOf returns how much of a file can be read.
func sizeOf(file mysql.File, end mysql.Position) uint64 {
	if file.Name == end.File {
		return end.Offset
	}
	return file.Size
}

// refusesGTIDMode reports whether the server would not send a transaction that it
// logged under another gtid_mode.
func refusesGTIDMode(err error) bool {
	return isUnreadable(err) && strings.Contains(err.Error(), "GTID_MODE")
}

func (h *FileHead) start() binlog.Place {
	place := startOf(h.Name)
	place.Created = h.Created
	return place
}

func startOf(file string) binlog.Place {
	return binlog.Place{Position: mysql.Position{File: file, Offset: binlog.FirstOffset}}
}

// precedes reports whether one place comes before another. Copies are in order
// whatever their numbers.
func (l *logs) precedes(a, b binlog.Place) bool {
	rank := func(p binlog.Place) int {
		if i := slices.IndexFunc(l.copies, func(h FileHead) bool { return h.Name == p.File && h.Created == p.Created }); i >= 0 {
			return i
		}
		return -1
	}
	if i, j := rank(a), rank(b); i >= 0 && j >= 0 && i != j {
		return i < j
	}
	return b.File != "" && a.Before(b.Position)
}

// errEnough ends a scan early.
var errEnough = errors.New("enough was read")

// scan visits the events from a place to the server's position end, or to the
// end of the copies.
func (l *logs) scan(from binlog.Place, end mysql.Position, visit func(*binlog.Event, log) error) error {
	in, err := l.open(from)
	if err != nil {
		return err
	}
	defer in.Close()
	var e binlog.Event
	for place := in.Place(); place.File == "" || !in.Live() || place.Before(end); {
		err := in.Next(&e)
		place = in.Place()
		switch {
		case errors.Is(err, io.EOF) && !in.Live():
			return nil
		case err != nil:
			return fmt.Errorf("after %s: %w", place.Position, checked(err))
		case isHeartbeat(&e), place.File == "", place.File == from.File && place.Offset <= from.Offset:
			continue
		}
		if err := visit(&e, in); errors.Is(err, errEnough) {
			return nil
		} else if err != nil {
			return err
		}
	}
	return nil
}

// find returns where the first transaction that satisfies wanted begins, or end.
func (l *logs) find(from binlog.Place, end mysql.Position, wanted func(*binlog.Commit) bool) (binlog.Place, error) {
	found := binlog.Place{Position: end}
	var commit binlog.Commit
	err := l.scan(from, end, func(e *binlog.Event, in log) error {
		if !opensTransaction(e) {
			return nil
		}
		if err := commit.Parse(e); err != nil || !wanted(&commit) {
			return damaged(err)
		}
		found = *in.Place()
		found.Offset = e.Offset
		return errEnough
	})
	return found, err
}

// head is what the start of a server's file says.
type head struct {
	file     string
	previous *binlog.GTIDSet
	created  uint32
}

func (l *logs) head(file string, end mysql.Position) (h head, err error) {
	err = l.scan(startOf(file), end, func(e *binlog.Event, in log) (err error) {
		if !listsGTIDs(e) {
			return nil
		}
		h.file, h.created = file, in.Place().Created
		h.previous, err = binlog.PreviousGTIDs(e)
		return cmp.Or(damaged(err), errEnough)
	})
	if err == nil && h.previous == nil {
		err = lost("%s does not list the GTIDs before it", file)
	}
	return h, err
}

// lastFile returns the index of the last file that is early enough, or -1.
func (l *logs) lastFile(files []mysql.File, end mysql.Position, early func(head) bool) (int, error) {
	var failure error
	late := sort.Search(len(files), func(i int) bool {
		h, err := l.head(files[i].Name, end)
		failure = errors.Join(failure, err)
		return err != nil || !early(h)
	})
	return late - 1, failure
}

func isHeartbeat(e *binlog.Event) bool {
	return e.Type == binlog.HeartbeatEvent || e.Type == binlog.HeartbeatV2Event
}

func listsGTIDs(e *binlog.Event) bool {
	return e.Type == binlog.PreviousGTIDsEvent || e.Type == binlog.MariaGTIDListEvent
}

func opensTransaction(e *binlog.Event) bool {
	return e.Type == binlog.GTIDEvent || e.Type == binlog.AnonymousGTIDEvent || e.Type == binlog.TaggedGTIDEvent || e.Type == binlog.MariaGTIDEvent
}
