package ingest

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

const (
	cursorText = cursorName + `:{"gtid":"","included":false,"journalName":"binlog.000042","position":1157,"serverId":7,"timestamp":1798761600000}`
	metaText   = `{"clientDatas":[{"clientIdentity":{"clientId":1001,"destination":"example","filter":""},"cursor":{"identity":{"slaveId":-1},` + cursorText + `}}],"destination":"example"}`
)

func TestCanalsCursorIsRead(t *testing.T) {
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(metaText)
	if err != nil {
		t.Fatal(err)
	}
	want := canalCursor{File: "binlog.000042", Offset: 1157, ServerID: 7, Timestamp: 1798761600000}
	for name, text := range map[string]string{
		"meta.dat":        metaText,
		"from PowerShell": wide,
		"indented":        strings.NewReplacer(`":`, `" : `, ",", ",\r\n  ").Replace(metaText),
		"from zkCli":      "WATCHER::\n{\"@type\":\"com.alibaba.otter.canal.protocol.position.LogPosition\"," + cursorText + "}\ncZxid = 0x1f\n",
		"three clients":   strings.Replace(cursorText, "42", "43", 1) + cursorText + strings.Replace(cursorText, "1157", "2000", 1),
	} {
		path := filepath.Join(t.TempDir(), "meta.dat")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if got, err := readCanalCursor(path); err != nil || *got != want {
			t.Errorf("%s gives %+v, %v", name, got, err)
		}
	}
}

func TestABadCursorIsExplained(t *testing.T) {
	for given, want := range map[string]string{
		filepath.Join(t.TempDir(), "absent"):             "give a copy of Canal's meta.dat",
		`{"clientDatas":[{"clientIdentity":{}}]}`:        "it has no cursor",
		metaText[:len(metaText)-50]:                      "damaged",
		strings.Replace(metaText, "1157", "-5", 1):       "damaged",
		strings.Replace(metaText, "journalName", "n", 1): "lacks",
	} {
		if _, err := readCanalCursor(given); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s gives %v, want %q", given, err, want)
		}
	}
}

func FuzzCanalCursor(f *testing.F) {
	f.Add([]byte(metaText))
	f.Fuzz(func(t *testing.T, text []byte) {
		if c, err := parseCanalCursor(text); err == nil && (c.File == "" || c.Offset == 0) {
			t.Fatalf("%q gives %+v", text, c)
		}
	})
}
