package ingest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/mysql"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog"
	"github.com/tidemark-cdc/tidemark/services/internal/source/catalog"
	"github.com/tidemark-cdc/tidemark/services/internal/source/protect"
)

// FilesConfig describes binlog files that are read without a stream.
type FilesConfig struct {
	Name                     string
	Include, Exclude, Shards []string
	// Files are in order, and there is at least one.
	Files []FileHead
	// Schema is the path of a dump taken before the first file, or with
	// SchemaAtEnd after the last.
	Schema      string
	SchemaAtEnd bool
	// MySQL, if set, is the server that wrote the files, for its definitions.
	MySQL *mysql.Config
	// Until, if set, leaves out what committed later.
	Until   change.Micros
	Columns protect.Config
	// Precedent is that of the history which is written to.
	Precedent protect.Precedent
}

// Files reads files one after another, following DDL and XA transactions across them.
type Files struct {
	cfg FilesConfig
	seq *sequencer
	// next is the file that the last one said would follow.
	next string
}

// OpenFiles prepares to read files.
func OpenFiles(ctx context.Context, cfg FilesConfig) (*Files, error) {
	store, dialect, foldCase := &logs{ctx: ctx, copies: cfg.Files}, catalog.DialectOfVersion(cfg.Files[0].Version), false
	lowerNames := false
	if cfg.MySQL != nil {
		server, err := choose(ctx, *cfg.MySQL, nil)
		if err != nil {
			return nil, err
		}
		defer server.Close()
		dialect, foldCase, lowerNames = catalog.DialectOf(server), server.FoldsCase(), server.LowersNames()
		store.connect = func(ctx context.Context) (*mysql.Server, error) { return dial(ctx, server.Config) }
	}
	filter, err := ParseFilter(cfg.Include, cfg.Exclude, cfg.Shards, foldCase)
	if err != nil {
		return nil, err
	}
	schema, err := readSchema(cfg.Schema, dialect)
	if err != nil {
		return nil, err
	}
	seq := newSequencer(cfg.Name, filter, dialect, store)
	seq.tables.remedy = "Give a dump from before the files with --schema FILE, or the server that wrote them with --source URL"
	seq.until, seq.lowerNames = cfg.Until, lowerNames
	if d := &seq.tables.definitions; schema != nil && cfg.SchemaAtEnd {
		d.atEnd = func() (*catalog.Catalog, error) {
			again, err := readSchema(cfg.Schema, dialect) // each use reverts it
			if err != nil {
				return nil, err
			}
			return again.catalog, nil
		}
	} else if schema != nil {
		d.take(schema.catalog)
	}
	return &Files{cfg: cfg, seq: seq}, seq.protectFiles(&cfg)
}

// Read sends a file's changes as an epoch of its own, the same every time. Call
// it for each file in order; with no sink, it only takes note of the file. If the
// file ends part-way, the error matches binlog.ErrCut and all that was whole is sent.
func (f *Files) Read(ctx context.Context, index int, epoch uint64, sink Sink, progress func(read, total int64)) error {
	head, s := f.cfg.Files[index], f.seq
	file, err := head.open()
	if err != nil {
		return err
	}
	defer file.Close()
	if index > 0 && !f.follows(head) {
		s.forgetTables()
	}
	in := &namingLog{log: fileLog{file}}
	s.log, s.epoch, s.gtids, s.done, s.txn.open = in, epoch, head.Previous.Clone(), boundary{place: *file.Place()}, false
	s.clock, s.silent = clock{primary: true, alarm: func(time.Duration) {}}, sink == nil
	s.sink = &watchedSink{Sink: sink, ctx: ctx, report: func() {
		if progress != nil {
			progress(file.Progress())
		}
	}}
	err = s.run()
	f.next = in.next
	switch {
	case errors.Is(err, errEnough), errors.Is(err, io.EOF) && !s.txn.open:
		return nil
	case errors.Is(err, io.EOF):
		return binlog.DamageError{Cause: fmt.Errorf("%w, inside a transaction", binlog.ErrCut), File: head.Path, Offset: s.txn.offset}
	default:
		return err
	}
}

// follows reports whether no file is missing between the last one and this.
func (f *Files) follows(head FileHead) bool {
	if s := f.seq; !s.gtids.Empty() && !s.anonymous {
		return s.gtids.Contains(head.Previous)
	}
	if f.next != "" {
		return f.next == head.Name
	}
	return nextName(f.seq.done.place.File) == head.Name
}

// namingLog remembers which file is to follow.
type namingLog struct {
	log
	next string
}

func (l *namingLog) Next(e *binlog.Event) error {
	err := l.log.Next(e)
	if err == nil && e.Type == binlog.RotateEvent {
		l.next = binlog.NextFile(e)
	}
	return err
}

// watchedSink reports progress and heeds a context. Its Sink may be nil.
type watchedSink struct {
	Sink
	ctx    context.Context
	report func()
}

func (w *watchedSink) Idle() bool { return w.Sink != nil && w.Sink.Idle() }

func (w *watchedSink) Empty() *Batch {
	if w.Sink == nil {
		return new(Batch)
	}
	return w.Sink.Empty()
}

func (w *watchedSink) Send(b *Batch) error {
	if w.report(); w.Sink == nil || w.ctx.Err() != nil {
		return w.ctx.Err()
	}
	return w.Sink.Send(b)
}
