package verify

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"

	"github.com/tidemark-cdc/tidemark/services/internal/store/mirror"
)

const (
	spillParts = 256
	// spillBuffer is how much a spill holds before it uses a file.
	spillBuffer = 16 << 20
	hashBytes   = 8
)

// record is what is kept of one row, change or difference.
type record struct {
	kind  recordKind
	shard int
	hash  uint64
	gsn   uint64
	key   []byte
}

func (r record) keyHash() uint64 { return mirror.KeyHash(r.key, r.hash) }

type recordKind byte

const (
	inSource recordKind = iota
	inMirror
	added
	removed
	// These two are differences, by whether MySQL has the key.
	toReread
	toDelete
)

// spill holds any number of records in parts, each in the order of adding.
type spill struct {
	limit    int
	buffered int
	parts    [spillParts]spillPart
	file     *os.File
	size     int64
}

type spillPart struct {
	records int
	written []extent
	tail    []byte
}

type extent struct {
	offset int64
	length int
}

// add puts a record in the part that the hash of its key chooses.
func (s *spill) add(r record) error {
	p := &s.parts[r.keyHash()>>56]
	b := binary.AppendUvarint(append(p.tail, byte(r.kind)), uint64(r.shard))
	b = binary.AppendUvarint(binary.LittleEndian.AppendUint64(b, r.hash), r.gsn)
	b = append(binary.AppendUvarint(b, uint64(len(r.key))), r.key...)
	s.buffered += len(b) - len(p.tail)
	p.tail, p.records = b, p.records+1
	if s.buffered < s.limit {
		return nil
	}
	if err := s.flush(); err != nil {
		return fmt.Errorf("keep checksums in a temporary file: %w; set TMPDIR to a folder with room", err)
	}
	return nil
}

func (s *spill) flush() (err error) {
	if s.file == nil {
		if s.file, err = os.CreateTemp("", "tidemark-verify-"); err != nil {
			return err
		}
		// Without a name it cannot outlive the process.
		if err := os.Remove(s.file.Name()); err != nil {
			return err
		}
	}
	for i := range s.parts {
		p := &s.parts[i]
		if len(p.tail) == 0 {
			continue
		}
		if _, err := s.file.Write(p.tail); err != nil {
			return err
		}
		p.written = append(p.written, extent{s.size, len(p.tail)})
		s.size += int64(len(p.tail))
		if p.tail = p.tail[:0]; cap(p.tail) > 4*s.limit/spillParts { // hot keys move from part to part
			p.tail = nil
		}
	}
	s.buffered = 0
	return nil
}

// each visits a part's records. A key is valid only during its visit.
func (s *spill) each(part int, visit func(record) error) error {
	var buffer []byte
	for _, e := range s.parts[part].written {
		buffer = append(buffer[:0], make([]byte, e.length)...)
		if _, err := s.file.ReadAt(buffer, e.offset); err != nil {
			return fmt.Errorf("read checksums from a temporary file: %w", err)
		}
		if err := eachRecord(buffer, visit); err != nil {
			return err
		}
	}
	return eachRecord(s.parts[part].tail, visit)
}

func eachRecord(b []byte, visit func(record) error) error {
	number := func() uint64 {
		n, size := binary.Uvarint(b)
		b = b[max(size, 0):]
		return n
	}
	errDamaged := errors.New("a temporary file of checksums is damaged")
	for len(b) > 0 {
		r := record{kind: recordKind(b[0])}
		b = b[1:]
		if r.shard = int(number()); len(b) < hashBytes {
			return errDamaged
		}
		r.hash, b = binary.LittleEndian.Uint64(b), b[hashBytes:]
		r.gsn = number()
		length := number()
		if length > uint64(len(b)) {
			return errDamaged
		}
		r.key, b = b[:length], b[length:]
		if err := visit(r); err != nil {
			return err
		}
	}
	return nil
}

func (s *spill) close() {
	if s.file != nil {
		_ = s.file.Close()
	}
}
