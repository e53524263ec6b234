package ingest

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"pgregory.net/rapid"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog"
	"github.com/tidemark-cdc/tidemark/services/internal/source/catalog"
)

func writeLog(path string, events []binlog.Event) error {
	format := slices.Concat([]byte{4, 0}, append([]byte("8.4.2"), make([]byte, 45+4)...), []byte{19}, make([]byte, 41), []byte{1})
	file := []byte("\xfebin")
	for _, e := range append([]binlog.Event{{Type: binlog.FormatEvent, Timestamp: 1, Body: format}}, events...) {
		start, size := len(file), uint32(19+len(e.Body)+4)
		file = append(binary.LittleEndian.AppendUint32(file, e.Timestamp), byte(e.Type), 1, 0, 0, 0)
		file = binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32(file, size), uint32(start)+size)
		file = append(append(file, 0, 0), e.Body...)
		file = binary.LittleEndian.AppendUint32(file, crc32.ChecksumIEEE(file[start:]))
	}
	return os.WriteFile(path, file, 0o600)
}

// script is a log of transactions, and the rows that they really changed.
type script struct {
	events         []binlog.Event
	want           []int
	gtid, nextRow  int
	preparedByName map[string][]int
}

func (s *script) open(statement string) {
	s.gtid++
	s.events = append(s.events, gtidEvent(s.gtid), queryEvent(statement))
}

// work logs rows, savepoints and returns to them, and gives the rows that are left.
func (s *script) work(t *rapid.T) (rows []int) {
	type mark struct {
		name string
		rows int
	}
	var marks []mark
	for range rapid.IntRange(0, 12).Draw(t, "steps") {
		name := rapid.SampledFrom([]string{"a", "b", "c"}).Draw(t, "savepoint")
		at := slices.IndexFunc(marks, func(m mark) bool { return m.name == name })
		switch step := rapid.IntRange(0, 3).Draw(t, "step"); {
		case step == 0:
			marks = append(slices.DeleteFunc(marks, func(m mark) bool { return m.name == name }), mark{name, len(rows)})
			s.events = append(s.events, queryEvent("SAVEPOINT "+name))
		case step == 1 && at >= 0:
			rows, marks = rows[:marks[at].rows], marks[:at+1]
			s.events = append(s.events, queryEvent("ROLLBACK TO "+name))
		default:
			s.nextRow += 3 // so that none gets a new key
			rows, s.events = append(rows, s.nextRow), append(s.events, tableMap, updates(s.nextRow, 1))
		}
	}
	return rows
}

func (s *script) transaction(t *rapid.T) {
	xid := rapid.SampledFrom([]string{"X'61',X'',1", "X'62',X'',1"}).Draw(t, "xid")
	rows, waiting := s.preparedByName[xid]
	switch kind := rapid.IntRange(0, 4).Draw(t, "kind"); {
	case kind == 0:
		s.open("BEGIN")
		s.want, s.events = append(s.want, s.work(t)...), append(s.events, binlog.Event{Type: binlog.XIDEvent})
	case kind == 1: // small enough not to be split before it is undone
		s.open("BEGIN")
		s.events = append(s.events, tableMap, updates(1, 1), queryEvent("ROLLBACK"))
	case waiting && kind == 2:
		s.open("XA ROLLBACK " + xid)
		delete(s.preparedByName, xid)
	case waiting:
		s.open("XA COMMIT " + xid)
		s.want = append(s.want, rows...)
		delete(s.preparedByName, xid)
	default:
		s.open("XA START " + xid)
		rows, end := s.work(t), binlog.Event{Type: binlog.XAPrepareEvent, Body: make([]byte, 13)}
		if kind == 2 {
			s.want, end.Body[0] = append(s.want, rows...), 1
		} else {
			s.preparedByName[xid] = rows
		}
		s.events = append(s.events, queryEvent("XA END "+xid), end)
	}
}

func TestOnlyRowsThatStayAreSentWhateverTheMemoryAndTheRestart(t *testing.T) {
	path, rowID := filepath.Join(t.TempDir(), "b.000001"), regexp.MustCompile(`"id":"(\d+)"`)
	rapid.Check(t, func(t *rapid.T) {
		s := script{nextRow: 1, preparedByName: map[string][]int{}}
		for range rapid.IntRange(1, 8).Draw(t, "transactions") {
			s.transaction(t)
		}
		if err := writeLog(path, s.events); err != nil {
			t.Fatal(err)
		}
		run := func(from *tidemarkv1.Checkpoint) *outcome {
			file, err := binlog.OpenFile(path)
			if err != nil {
				t.Fatal(err)
			}
			defer file.Close()
			for e := new(binlog.Event); err == nil && file.Place().Offset < max(from.GetLog().GetOffset(), binlog.FirstOffset+1); {
				err = file.Next(e)
			}
			o, seq := new(outcome), newSequencer("main", change.Filter{}, catalog.Dialect{}, &logs{copies: []FileHead{{Path: path, Name: "b.000001", Created: 1}}})
			seq.fullCost, seq.maxHeld = 2000, rapid.SampledFrom([]int{0, 300, maxHeldBytes}).Draw(t, "memory")
			if err := seq.runFrom(fileLog{file}, from, o); !errors.Is(err, io.EOF) {
				t.Fatal(err)
			}
			return o
		}
		whole := run(nil)
		var got []string
		for _, c := range whole.changes {
			got = append(got, rowID.FindStringSubmatch(c)[1])
		}
		if fmt.Sprint(got) != fmt.Sprint(s.want) {
			t.Fatalf("the rows are %v, want %v", got, s.want)
		}
		from := rapid.SampledFrom(whole.checkpoints).Draw(t, "checkpoint")
		if rest := run(from).changes; !slices.Equal(rest, whole.changes[from.GetGsn():]) {
			t.Fatalf("resuming from %v gives %q of %q", from, rest, whole.changes)
		}
	})
}
