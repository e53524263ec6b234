package decoding_test

import (
	"errors"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tidemark-cdc/tidemark/services/e2e/testbed"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog"
)

// loggedEvent is an event that stays valid, with the place after it.
type loggedEvent struct {
	binlog.Event
	place binlog.Place
}

type eventSource interface {
	Next(*binlog.Event) error
	Place() *binlog.Place
}

// readEvents reads what was logged, up to an error or to the heartbeat of a
// server that has no more.
func readEvents(source eventSource) (events []loggedEvent, err error) {
	const flagArtificial = 0x20
	for {
		var e binlog.Event
		if err := source.Next(&e); err != nil || e.Type == binlog.HeartbeatEvent {
			return events, err
		}
		if e.Flags&flagArtificial == 0 {
			e.Body = slices.Clone(e.Body)
			events = append(events, loggedEvent{e, *source.Place()})
		}
	}
}

func eventsOfFiles(t *testing.T, paths ...string) (all []loggedEvent) {
	t.Helper()
	for _, path := range paths {
		file, err := binlog.OpenFile(path)
		check(t, err)
		events, err := readEvents(file)
		check(t, file.Close())
		if all = append(all, events...); !errors.Is(err, io.EOF) {
			t.Fatal(err)
		}
	}
	return all
}

// printedAs is how mysqlbinlog begins to describe each type of event.
var printedAs = map[binlog.EventType]string{
	binlog.QueryEvent: "Query", binlog.StopEvent: "Stop", binlog.RotateEvent: "Rotate", binlog.FormatEvent: "Start:", binlog.XIDEvent: "Xid",
	binlog.TableMapEvent: "Table_map:", binlog.RowsQueryEvent: "Rows_query", binlog.PayloadEvent: "Transaction_Payload",
	binlog.WriteRowsEvent: "Write_rows:", binlog.UpdateRowsEvent: "Update_rows:", binlog.DeleteRowsEvent: "Delete_rows:",
	binlog.WriteRowsV1Event: "Write_rows:", binlog.UpdateRowsV1Event: "Update_rows:", binlog.DeleteRowsV1Event: "Delete_rows:",
	binlog.GTIDEvent: "GTID", binlog.TaggedGTIDEvent: "GTID", binlog.AnonymousGTIDEvent: "Anonymous_GTID", binlog.PreviousGTIDsEvent: "Previous-GTIDs",
	binlog.XAPrepareEvent: "XA", binlog.MariaAnnotateEvent: "Annotate_rows:", binlog.MariaCheckpointEvent: "Binlog",
	binlog.MariaGTIDEvent: "GTID", binlog.MariaGTIDListEvent: "Gtid",
}

var (
	printedEvent = regexp.MustCompile(`(?m)^#\d{6} +\d+:\d+:\d+ server id (\d+) +end_log_pos (\d+) (?:CRC32 0x\w+ )?\s*(\S+)`)
	printedGTIDs = regexp.MustCompile(`GTID_NEXT= '([0-9a-f][^']*)'|\tGTID (\d+-\d+-\d+)`)
	printedSet   = regexp.MustCompile(`Previous-GTIDs\n(?:# \[empty\]|# ((?:.*,\n# )*.*))|Gtid list \[([^\]]*)\]`)
	otherNames   = strings.NewReplacer("_compressed", "", "XID", "XA", "Update_rows_partial", "Update_rows")
)

// checkAgainstMysqlbinlog compares each event's server, end and type, and all GTIDs.
func checkAgainstMysqlbinlog(t *testing.T, program, path string) {
	t.Helper()
	printed, err := exec.CommandContext(t.Context(), program, "--no-defaults", "-vv", "--base64-output=decode-rows", path).Output()
	check(t, err)
	var want, wantGTIDs, got, gotGTIDs []string
	for _, m := range printedEvent.FindAllStringSubmatch(string(printed), -1) {
		want = append(want, fmt.Sprint(m[1], " ", m[2], " ", otherNames.Replace(m[3])))
	}
	for _, m := range printedGTIDs.FindAllStringSubmatch(string(printed), -1) {
		wantGTIDs = append(wantGTIDs, m[1]+m[2])
	}
	m := printedSet.FindStringSubmatch(string(printed))
	wantSet := strings.ReplaceAll(m[1]+m[2], "\n# ", "")

	offset := uint64(binlog.FirstOffset)
	for _, e := range eventsOfFiles(t, path) {
		if e.Offset != offset || e.Offset+e.Size != e.place.Offset {
			t.Fatalf("an event after %d takes %d bytes from %d, and ends at %d", offset, e.Size, e.Offset, e.place.Offset)
		}
		offset = e.place.Offset
		describe := func(inner *binlog.Event) error {
			got = append(got, fmt.Sprint(inner.ServerID, " ", offset, " ", printedAs[inner.Type]))
			return nil
		}
		switch _ = describe(&e.Event); e.Type {
		case binlog.PayloadEvent:
			check(t, new(binlog.Inflater).Each(&e.Event, describe))
		case binlog.GTIDEvent, binlog.TaggedGTIDEvent, binlog.MariaGTIDEvent:
			gotGTIDs = append(gotGTIDs, commitOf(t, e).GTID.String())
		case binlog.PreviousGTIDsEvent, binlog.MariaGTIDListEvent:
			set, err := binlog.PreviousGTIDs(&e.Event)
			if check(t, err); !sameMembers(set.String(), wantSet) {
				t.Errorf("%s follows %q, and mysqlbinlog says %q", path, set, wantSet)
			}
		default:
		}
	}
	if !slices.Equal(got, want) || !slices.Equal(gotGTIDs, wantGTIDs) {
		t.Errorf("%s holds\n%q %q\nand mysqlbinlog says\n%q %q", path, got, gotGTIDs, want, wantGTIDs)
	}
}

func commitOf(t *testing.T, e loggedEvent) (commit binlog.Commit) {
	t.Helper()
	check(t, commit.Parse(&e.Event))
	return commit
}

func TestEventsOfTheSharedFiles(t *testing.T) {
	root, err := testbed.RepositoryRoot()
	check(t, err)
	paths, _ := filepath.Glob(filepath.Join(root, "..", "shared", "data", "binlogs", "*"))
	if len(paths) == 0 {
		t.Skip("../shared/data/binlogs is absent")
	}
	mysqlProgram := serverOf(t, testbed.MySQL84).BinlogProgram()
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			program := mysqlProgram
			if eventsOfFiles(t, path)[0].place.MariaDB {
				program = serverOf(t, testbed.MariaDB).BinlogProgram()
			}
			checkAgainstMysqlbinlog(t, program, path)
		})
	}
}
