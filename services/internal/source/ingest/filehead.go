package ingest

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/mysql"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog"
)

// FileHead is what a binlog file's first events say of it.
type FileHead struct {
	// Name is what the server called the file, as far as that can be told, and
	// otherwise the last part of Path without .gz or .zst.
	Path, Name string
	ServerID   uint32
	// Created is in seconds since 1970.
	Created uint32
	// Version is that of the server which wrote the file.
	Version string
	MariaDB bool
	// InUse says that the server had not closed the file.
	InUse bool
	// Size is in bytes on disk, when the head was read.
	Size int64
	// Previous has the GTIDs of all earlier files. It is never nil.
	Previous *binlog.GTIDSet
	// First opens the first transaction, and FirstDigest covers that up to its
	// first change. Both are zero if the file is Empty.
	First       binlog.Commit
	FirstDigest uint64
	// opening is the checksum of First's event.
	opening uint32
	// Empty says that the file has no transaction.
	Empty bool
}

// Identity is the same for all copies of a file that is not Empty, whatever
// their names, compression and length.
func (h *FileHead) Identity() string { return h.identity(h.FirstDigest) }

// DiscreetIdentity is an Identity that depends on no value, for use under column rules.
func (h *FileHead) DiscreetIdentity() string { return h.identity(uint64(h.opening)) }

func (h *FileHead) identity(digest uint64) string {
	return fmt.Sprintf("%d/%d/%d/%016x", h.ServerID, h.Created, h.First.Immediate, digest)
}

// Number returns the number that ends the file's name, or zero.
func (h *FileHead) Number() uint64 { return mysql.Position{File: h.Name}.FileNumber() }

// begins returns when the file's first transaction committed, or else when it was created.
func (h *FileHead) begins() change.Micros {
	if h.Empty {
		return change.Micros(h.Created) * 1e6
	}
	return h.First.Immediate
}

func readFileHead(path string) (FileHead, error) {
	file, err := binlog.OpenFile(path)
	if err != nil {
		return FileHead{}, err
	}
	defer file.Close()
	h := FileHead{Path: path, Name: file.Place().File, Created: file.Place().Created, InUse: file.InUse(), Previous: binlog.NewGTIDSet()}
	_, h.Size = file.Progress()
	for whole, e := false, new(binlog.Event); !whole; {
		switch err := file.Next(e); {
		case errors.Is(err, io.EOF) && h.FirstDigest != 0 && !h.InUse:
			return h, binlog.DamageError{Cause: binlog.ErrCut, File: path, Offset: file.Place().Offset}
		case errors.Is(err, io.EOF), errors.Is(err, binlog.ErrCut) && h.InUse:
			h.First, h.FirstDigest, h.Empty = binlog.Commit{}, 0, true
			return h, nil
		case err != nil:
			return h, err
		}
		if whole, err = h.take(e); err != nil {
			return h, binlog.DamageError{Cause: err, File: path, Offset: e.Offset}
		}
	}
	return h, nil
}

// take notes what an event says, and reports whether that completes the head.
func (h *FileHead) take(e *binlog.Event) (whole bool, err error) {
	switch e.Type {
	case binlog.FormatEvent:
		version, _, _ := bytes.Cut(e.Body[min(2, len(e.Body)):], []byte{0})
		h.ServerID, h.Version, h.MariaDB = e.ServerID, string(version), bytes.Contains(version, []byte("MariaDB"))
		return false, nil
	case binlog.PreviousGTIDsEvent, binlog.MariaGTIDListEvent:
		h.Previous, err = binlog.PreviousGTIDs(e)
		return false, err
	case binlog.RotateEvent, binlog.StopEvent, binlog.MariaCheckpointEvent, binlog.MariaEncryptionEvent:
		return false, nil
	case binlog.GTIDEvent, binlog.AnonymousGTIDEvent, binlog.TaggedGTIDEvent, binlog.MariaGTIDEvent:
		h.opening, err = e.Checksum, h.First.Parse(e)
	case binlog.TableMapEvent, binlog.RowsQueryEvent, binlog.MariaAnnotateEvent:
	case binlog.QueryEvent:
		whole = !bytes.HasSuffix(e.Body, []byte("\x00BEGIN"))
	default:
		whole = true
	}
	h.FirstDigest = fold(h.FirstDigest, uint64(e.Checksum))
	return whole, err
}
