package binlog

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
)

const (
	// largestKept is the largest event whose memory is kept for the next.
	largestKept = 2 << 20
	// largestHeldPayload is the largest compressed transaction that stays in memory.
	largestHeldPayload = 16 << 20
)

var errExcess = DamageError{Cause: errors.New("an event holds more than it says")}

// holder gives memory to events that cannot be read in place.
type holder struct {
	kept   []byte
	beyond [1]byte
}

// read returns head followed by size bytes from in, valid until the next call.
// It believes a large size only once an eighth of it has come, and then
// allocates it exactly.
func (h *holder) read(head []byte, in io.Reader, size uint64) (whole []byte, err error) {
	total := len(head) + int(size)
	if size <= largestKept {
		whole = append(slices.Grow(h.kept[:0], total), head...)
		if total <= largestKept {
			h.kept = whole
		}
	} else {
		if head, err = h.read(head, in, size/8); err != nil {
			return nil, err
		}
		whole = append(make([]byte, 0, total), head...)
	}
	_, err = io.ReadFull(in, whole[len(whole):total])
	return whole[:total], err
}

// requireEnd checks that in has no more, which also has a decompressor check its sum.
func (h *holder) requireEnd(in io.Reader) error {
	switch _, err := io.ReadFull(in, h.beyond[:]); err {
	case nil:
		return errExcess
	case io.EOF: // a wrapped one is a lost connection
		return nil
	default:
		return err
	}
}

// spool keeps one event in a file that has no name, so that no crash leaves it behind.
type spool struct{ file *os.File }

func (s *spool) fill(in io.Reader, size int64) (err error) {
	if s.file, err = os.CreateTemp("", "tidemark-transaction-"); err != nil {
		return spoolError(err)
	}
	if err := os.Remove(s.file.Name()); err != nil {
		return spoolError(err)
	}
	_, err = io.CopyN(s, in, size)
	return err
}

func (s *spool) Write(p []byte) (int, error) {
	n, err := s.file.Write(p)
	if err != nil {
		err = spoolError(err)
	}
	return n, err
}

func spoolError(err error) error {
	return fmt.Errorf("keep a large compressed transaction on disk: %w: set TMPDIR to a folder with 1 GiB free", err)
}

func (s *spool) release() {
	if s.file != nil {
		_ = s.file.Close()
		s.file = nil
	}
}
