package binlog

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"strings"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/tidemark-cdc/tidemark/services/internal/platform/mysql"
)

// fileBufferSize stays within a core's cache, where events are checked and read.
const fileBufferSize = 256 << 10

// File reads one binlog file. Events are read in place from its buffer.
type File struct {
	framer
	path    string
	content *content
	in      *bufio.Reader
	inUse   bool
	// opening is the format event, which OpenFile has read and Next has yet to return.
	opening    *Event
	openingEnd uint64
}

// OpenFile opens a binlog, which may be compressed with gzip or zstd. Place
// describes it at once, and the first event is its format event.
func OpenFile(path string) (*File, error) {
	content, err := openContent(path)
	if err != nil {
		return nil, err
	}
	f := &File{path: path, content: content, in: bufio.NewReaderSize(content, fileBufferSize)}
	f.next = mysql.Position{File: logName(path), Offset: FirstOffset}
	if err := f.readOpening(); err != nil {
		_ = f.Close()
		return nil, err
	}
	return f, nil
}

func (f *File) readOpening() error {
	const longestOpening = 1024
	start, readErr := f.in.Peek(longestOpening)
	cutInMagic := len(start) > 0 && strings.HasPrefix(magic, string(start))
	if len(start) < len(magic) && (readErr != io.EOF || cutInMagic) {
		return f.located(readErr)
	}
	if err := recognise(f.path, start); err != nil {
		return err
	}
	_, _ = f.in.Discard(FirstOffset)
	f.place.Offset = FirstOffset
	format := new(Event)
	if err := f.read(format, true); err != nil {
		return f.located(err)
	}
	if format.Flags&flagRelayLog != 0 {
		return notBinlog(f.path, "it is a relay log, whose positions are another server's: use that server's binary logs, or this one's")
	}
	if f.place.Offset == FirstOffset {
		return notBinlog(f.path, "it is a copy of only the later part of one: fetch it again without --start-position")
	}
	// A server that has decrypted the log marks this event as one to pass over.
	if header, err := f.in.Peek(headerSize); err == nil {
		var second Event
		if second.readHeader(header); second.Type == MariaEncryptionEvent && !second.Ignorable() {
			return encrypted(f.path, "mariadb-binlog")
		}
	}
	f.inUse, f.opening = format.Flags&flagInUse != 0, format
	f.openingEnd, f.place.Offset = f.place.Offset, FirstOffset
	return nil
}

// Next reads one event. It returns io.EOF if the file ends where an event does.
func (f *File) Next(e *Event) error {
	if f.opening != nil {
		*e, f.opening, f.place.Offset = *f.opening, nil, f.openingEnd
		return nil
	}
	f.spool.release()
	if _, err := f.in.Peek(1); err == io.EOF {
		return io.EOF
	}
	if err := f.read(e, false); err != nil {
		return f.located(err)
	}
	return nil
}

func (f *File) read(e *Event, first bool) error {
	header, err := f.in.Peek(headerSize)
	if err != nil {
		return err
	}
	end := e.readHeader(header)
	switch {
	case (e.Type == FormatEvent) != first:
		return damagef("an event of type %d stands here, but a file has one format event, and that comes first", e.Type)
	case e.Type == HeartbeatEvent || e.Type == HeartbeatV2Event || e.Flags&flagArtificial != 0 && e.Type == RotateEvent:
		return damagef("an event of type %d stands here, which servers send but never log", e.Type)
	case !f.endsAt(e, end) && (!first || end != 0):
		return misplaced(e, end)
	case e.Size > fileBufferSize:
		if !f.content.mayReach(f.place.Offset + e.Size) {
			return io.ErrUnexpectedEOF
		}
		return f.frameLarge(e, end, f.in)
	}
	raw, err := f.in.Peek(int(e.Size))
	if err != nil {
		return err
	}
	_, _ = f.in.Discard(len(raw))
	return f.frame(e, raw)
}

// located says where reading failed. All but the disk's own failures are damage.
func (f *File) located(err error) error {
	damage, isDamage := errors.AsType[DamageError](err)
	switch {
	case isDamage:
	case errors.As(err, new(*fs.PathError)):
		return fmt.Errorf("read %s at offset %d: %w", f.path, f.place.Offset, err)
	case errors.Is(err, zstd.ErrWindowSizeExceeded), errors.Is(err, zstd.ErrDecoderSizeExceeded):
		return fmt.Errorf("%s would take too much memory to decompress: unpack it first, with zstd -d --long=31", f.path)
	case endedEarly(err):
		damage.Cause = ErrCut
	default:
		damage.Cause = fmt.Errorf("it cannot be decompressed: %w", err)
	}
	damage.File, damage.Offset = f.path, f.place.Offset
	return damage
}

// SkipTo moves on to the event that begins at offset, without checking those before it.
func (f *File) SkipTo(offset uint64) error {
	if offset == f.place.Offset {
		return nil
	}
	if f.opening != nil {
		f.opening, f.place.Offset = nil, f.openingEnd
	}
	if offset < f.place.Offset || offset > math.MaxInt64 {
		return fmt.Errorf("%s has been read to offset %d, and cannot be read from %d", f.path, f.place.Offset, offset)
	}
	var err error
	if f.content.seekable() {
		err = f.content.seek(offset)
		f.in.Reset(f.content)
	} else {
		_, err = io.CopyN(io.Discard, f.in, int64(offset-f.place.Offset))
	}
	if f.place.Offset = offset; err != nil {
		return f.located(err)
	}
	return nil
}

// Buffered is always true, as a file never keeps its reader waiting.
func (f *File) Buffered() bool { return true }

// Await is always true.
func (f *File) Await(time.Duration) bool { return true }

// InUse reports whether the server had not closed the file: it was still being
// written, or the server crashed. Such a file may end anywhere.
func (f *File) InUse() bool { return f.inUse }

// Progress returns how much has been read, in bytes on disk. Any goroutine may call it.
func (f *File) Progress() (read, total int64) {
	read = f.content.disk.read.Load()
	return read, max(read, f.content.size)
}

// Close releases the file.
func (f *File) Close() error {
	f.spool.release()
	return f.content.close()
}
