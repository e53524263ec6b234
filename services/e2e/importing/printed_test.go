package importing_test

import (
	"encoding/binary"
	"math"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tidemark-cdc/tidemark/services/e2e/oracle"
	"github.com/tidemark-cdc/tidemark/services/e2e/testbed"
)

// rowChange is what mysqlbinlog and history can both say of a change. Images
// are by column number, from 1, and leave out absent columns.
type rowChange struct {
	Op, Database, Table, GTID string
	ServerID, Position, Row   int
	// Names is nil if the log has none.
	Names         []string
	Before, After map[int]*string
}

var (
	atLine      = regexp.MustCompile(`^# at (\d+)$`)
	eventLine   = regexp.MustCompile(`^#\d{6} .* server id (\d+) .*?\t(\w+)(?: (\d+-\d+-\d+))?`)
	gtidLine    = regexp.MustCompile(`GTID_NEXT= '(.*)'`)
	columnLine  = regexp.MustCompile("^# (?:Columns\\(|        )(?:`(.*?)` )?(.*)")
	changeLine  = regexp.MustCompile("^### (INSERT|UPDATE|DELETE).* `(.*)`\\.`(.*)`$")
	valueLine   = regexp.MustCompile(`^###   @(\d+)=(.*) /\* (\w+).* is_null=(\d) \*/$`)
	quotedLabel = regexp.MustCompile(`'(.*?)'`)
	escapedByte = regexp.MustCompile(`\\x[0-9a-f]{2}`)
)

// printedChanges reads the row changes in what `mysqlbinlog -vv` prints.
func printedChanges(t *testing.T, flavour testbed.Flavour, path string) (changes []rowChange) {
	t.Helper()
	program, err := flavour.BinlogProgram(t.Context())
	must(t, err)
	text, err := exec.CommandContext(t.Context(), program, "--no-defaults", "-vv", "--base64-output=DECODE-ROWS", "--print-table-metadata", path).Output()
	must(t, err)
	var next rowChange
	var types []string
	var image map[int]*string
	var compressed bool // its events have the position of the one that holds them
	for line := range strings.SplitSeq(string(text), "\n") {
		if m := atLine.FindStringSubmatch(line); m != nil && !compressed {
			next.Position, next.Row = number(t, m[1]), 0
		} else if m := eventLine.FindStringSubmatch(line); m != nil {
			switch next.ServerID = number(t, m[1]); m[2] {
			case "GTID", "Anonymous_GTID":
				next.GTID = m[3]
			case "Table_map":
				next.Names, types = nil, nil
			}
		} else if m := gtidLine.FindStringSubmatch(line); m != nil && m[1] != "ANONYMOUS" {
			next.GTID = m[1]
		} else if m := columnLine.FindStringSubmatch(line); m != nil {
			if types = append(types, m[2]); m[1] != "" {
				next.Names = append(next.Names, m[1])
			}
		} else if m := changeLine.FindStringSubmatch(line); m != nil {
			next.Op, next.Database, next.Table, next.Before, next.After = m[1], m[2], m[3], map[int]*string{}, map[int]*string{}
			changes = append(changes, next)
			next.Row++
		} else if m := valueLine.FindStringSubmatch(line); m != nil {
			column := number(t, m[1])
			if image[column] = nil; m[4] == "0" {
				image[column] = new(canonical(t, m[2], m[3], types[column-1]))
			}
		}
		switch line {
		case "### WHERE":
			image = next.Before
		case "### SET":
			image = next.After
		case "# Start of compressed events.", "# End of compressed events.":
			compressed = !compressed
		}
	}
	return changes
}

func number(t *testing.T, text string) int {
	t.Helper()
	n, err := strconv.Atoi(text)
	must(t, err)
	return n
}

// canonical respells a printed value, given the type printed beside it and its column's declaration.
func canonical(t *testing.T, value, kind, declared string) string {
	t.Helper()
	labels := quotedLabel.FindAllStringSubmatch(declared, -1)
	switch kind {
	case "INT", "LONGINT":
		signed, unsigned, differ := strings.Cut(value, " ")
		if differ && strings.Contains(declared, "UNSIGNED") {
			return strings.Trim(unsigned, "()")
		}
		return signed
	case "DECIMAL":
		return value
	case "TIMESTAMP":
		return time.Unix(int64(number(t, value)), 0).UTC().Format(time.DateTime)
	case "ENUM":
		return labels[number(t, value)-1][1]
	case "SET":
		var members []string
		for i, label := range labels {
			if value[len(value)-2-i] == '1' {
				members = append(members, label[1])
			}
		}
		return strings.Join(members, ",")
	case "VECTOR":
		var stored []byte
		for element := range strings.SplitSeq(strings.Trim(value, "[]"), ",") {
			f, err := strconv.ParseFloat(element, 32)
			must(t, err)
			stored = binary.LittleEndian.AppendUint32(stored, math.Float32bits(float32(f)))
		}
		return oracle.CodePoints(stored)
	case "STRING", "VARSTRING", "BLOB", "JSON":
		text := escapedByte.ReplaceAllStringFunc(value[1:len(value)-1], func(escape string) string {
			b, _ := strconv.ParseUint(escape[2:], 16, 8)
			return string([]byte{byte(b)})
		})
		if kind == "JSON" || strings.Contains(declared, "CHARSET") {
			return text
		}
		return oracle.CodePoints([]byte(text))
	default:
		t.Fatalf("this test cannot read mysqlbinlog's %s values", kind)
		return ""
	}
}
