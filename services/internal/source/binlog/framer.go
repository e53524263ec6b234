package binlog

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"slices"
	"strings"

	"github.com/tidemark-cdc/tidemark/services/internal/platform/mysql"
)

var errChecksum = DamageError{Cause: errors.New("an event's checksum is wrong")}

// Place is how far a log has been read.
type Place struct {
	mysql.Position
	// Created is when the file was, in seconds since 1970.
	Created uint32
	// MariaDB says which kind of server wrote the file.
	MariaDB bool
}

// framer checks whole events and follows their place. It counts offsets itself,
// as those in the headers wrap at 4 GiB. What it finds wrong is a DamageError.
type framer struct {
	place     Place
	checksums bool
	// next is the file that is about to begin, and announced the one that the
	// file before said would.
	next      mysql.Position
	announced string

	large    holder
	spool    spool
	expander expander
}

// Place returns the end of the last event read.
func (f *framer) Place() *Place { return &f.place }

func (f *framer) frame(e *Event, raw []byte) error {
	if len(raw) < headerSize {
		return DamageError{Cause: errTruncated}
	}
	end := e.readHeader(raw)
	if e.Size != uint64(len(raw)) {
		return damagef("an event of %d bytes says that it has %d", len(raw), e.Size)
	}
	if e.Type == FormatEvent {
		return f.beginFile(e, raw, end)
	}
	if err := f.verify(e, raw); err != nil {
		return err
	}
	e.Offset = f.place.Offset
	switch e.Type {
	case HeartbeatEvent, HeartbeatV2Event:
		return nil
	case RotateEvent:
		if len(e.Body) < 8 {
			return DamageError{Cause: errTruncated}
		}
		if e.Flags&flagArtificial != 0 {
			f.next = mysql.Position{File: NextFile(e), Offset: binary.LittleEndian.Uint64(e.Body)}
			return nil
		}
		f.announced = NextFile(e)
	case MariaEncryptionEvent:
		if end == 0 { // repeated with the format event
			return nil
		}
	default:
		if e.Type >= firstCompressedEvent && e.Type <= lastCompressedEvent {
			if err := f.expander.expand(e); err != nil {
				return DamageError{Cause: inflating("event", err)}
			}
		}
	}
	return f.advance(e, end)
}

// frameLarge reads from in, at its first byte, an event whose header is already
// in e. Errors from in pass through.
func (f *framer) frameLarge(e *Event, end uint32, in io.Reader) error {
	if !f.endsAt(e, end) { // before a damaged size costs memory
		return misplaced(e, end)
	}
	if e.Type != PayloadEvent || e.Size <= largestHeldPayload {
		raw, err := f.large.read(nil, in, e.Size)
		if err != nil {
			return err
		}
		return f.frame(e, raw)
	}
	covered, sum := int64(e.Size), crc32.NewIEEE()
	if f.checksums {
		covered -= checksumSize
	}
	if err := f.spool.fill(io.TeeReader(in, sum), covered); err != nil {
		return err
	}
	e.Offset, e.Checksum = f.place.Offset, sum.Sum32()
	if f.checksums {
		var logged [checksumSize]byte
		if _, err := io.ReadFull(in, logged[:]); err != nil {
			return err
		}
		if e.Checksum != binary.LittleEndian.Uint32(logged[:]) {
			return errChecksum
		}
	}
	e.spooled = io.NewSectionReader(f.spool.file, headerSize, covered-headerSize)
	return f.advance(e, end)
}

func (f *framer) verify(e *Event, raw []byte) error {
	covered := raw
	if f.checksums {
		if len(raw) < headerSize+checksumSize {
			return DamageError{Cause: errTruncated}
		}
		covered = raw[:len(raw)-checksumSize]
	}
	e.Body, e.Checksum = covered[headerSize:], crc32.ChecksumIEEE(covered)
	if f.checksums && e.Checksum != binary.LittleEndian.Uint32(raw[len(covered):]) {
		return errChecksum
	}
	return nil
}

// endsAt allows for MariaDB, which since 11.4 gives no end inside a transaction.
func (f *framer) endsAt(e *Event, end uint32) bool {
	return uint32(f.place.Offset+e.Size) == end || end == 0 && f.place.MariaDB
}

func misplaced(e *Event, end uint32) error {
	return damagef("an event of %d bytes says that it ends at %d, so it is damaged or events are missing", e.Size, end)
}

func (f *framer) advance(e *Event, end uint32) error {
	if !f.endsAt(e, end) {
		return misplaced(e, end)
	}
	f.place.Offset += e.Size
	return nil
}

func (f *framer) beginFile(e *Event, raw []byte, end uint32) error {
	if err := f.verifyFormat(e, raw); err != nil {
		return err
	}
	if f.place.File != "" && !f.nextFollows() {
		return DamageError{Cause: BreakError{f.next.File}}
	}
	f.place, f.announced = Place{f.next, e.Timestamp, isMariaDB(serverVersion(raw))}, ""
	e.Offset = f.place.Offset
	if end == 0 { // sent for its information, as reading begins further on
		return nil
	}
	return f.advance(e, end)
}

// verifyFormat learns from a format event whether its file has checksums.
func (f *framer) verifyFormat(e *Event, raw []byte) error {
	const algorithmNone, algorithmCRC32 = 0, 1
	if len(raw) <= headerSize+checksumSize {
		return DamageError{Cause: errTruncated}
	}
	raw = slices.Clone(raw)
	raw[17] &^= flagInUse // set after the checksum is taken
	algorithm := &raw[len(raw)-checksumSize-1]
	f.checksums = true
	if *algorithm != algorithmNone {
		return f.verify(e, raw)
	}
	// A server that logs no checksums does not keep this event's right as it
	// sends it. But one flipped bit must not turn all checking off.
	if *algorithm = algorithmCRC32; f.verify(e, raw) == nil {
		return errChecksum
	}
	*algorithm, f.checksums = algorithmNone, false
	return f.verify(e, raw)
}

// nextFollows lets numbers be skipped only where the file before said so. One
// that ends in a shutdown or a crash says nothing.
func (f *framer) nextFollows() bool {
	if f.announced == "" {
		return f.next.FileNumber() == f.place.FileNumber()+1
	}
	return f.next.File == f.announced && f.next.FileNumber() > f.place.FileNumber()
}

// serverVersion reads the version in a format event, which may be cut short.
func serverVersion(raw []byte) string {
	const at, size = headerSize + 2, 50
	version, _, _ := bytes.Cut(raw[min(at, len(raw)):min(at+size, len(raw))], []byte{0})
	return string(version)
}

func isMariaDB(version string) bool { return strings.Contains(version, "MariaDB") }
