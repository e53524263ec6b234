package clients_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"path"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-cdc/tidemark/services/e2e/testbed"
)

// Capture dies with a transfer written to Kafka but not committed. The guide quotes the result.
func TestWhatAConsumerSeesAfterACrash(t *testing.T) {
	t.Parallel()
	needsRealKafka(t)
	needsKcat(t)
	bank := "bank" + strings.ToLower(rand.Text()) // the database, and the namespace
	accounts := bank + "." + bank
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	start := func(broker string) *testbed.Service {
		capture, err := testbed.StartService(filepath.Join(t.TempDir(), "capture.log"), "capture", "--kafka", broker, "--namespace", bank,
			"--source", mysql.SourceURL(), "--include", bank+".*", "--start", "latest", "--partitions", "1")
		must(t, err)
		t.Cleanup(capture.Kill)
		must(t, capture.AwaitReady(ctx))
		return capture
	}
	client, err := kgo.NewClient(connection()...)
	must(t, err)
	defer client.Close()

	must(t, execute(ctx, "CREATE DATABASE "+bank+"; CREATE TABLE "+bank+".accounts (name VARCHAR(9) PRIMARY KEY, balance INT)"))
	var armed, caught atomic.Bool
	capture := start(relayToKafka(t, func() bool {
		// Capture also commits when it has nothing to say but its watermark.
		if armed.Load() && hasOpenTransaction(ctx, client, accounts) {
			caught.Store(true)
		}
		return !caught.Load()
	}))
	must(t, execute(ctx, "INSERT INTO "+bank+".accounts VALUES ('ann', 100), ('bob', 100)"))
	must(t, awaitRecords(ctx, capture, accounts, 2))
	armed.Store(true)
	must(t, execute(ctx, "UPDATE "+bank+".accounts SET balance = balance + IF(name = 'ann', -30, 30)"))
	must(t, capture.Await(ctx, func(context.Context) error {
		if !caught.Load() {
			return errors.New("capture has not tried to commit the transfer")
		}
		return nil
	}))
	capture.Kill()
	must(t, awaitRecords(ctx, start(kafka.Addr), accounts, 4))

	with, without := transfers(t, accounts, "read_committed"), transfers(t, accounts, "read_uncommitted")
	const opening = "offset 0  gsn 1  INSERT ann +100\noffset 1  gsn 2  INSERT bob +100\n"
	const aborted = "offset 3  gsn 3  UPDATE ann  -30\noffset 4  gsn 4  UPDATE bob  +30\n"
	const again = "offset 6  gsn 3  UPDATE ann  -30\noffset 7  gsn 4  UPDATE bob  +30\n"
	if with != opening+again+"ann 70, bob 130\n" || without != opening+aborted+again+"ann 40, bob 160\n" {
		t.Fatalf("with read_committed a consumer sees\n%swithout it\n%s", with, without)
	}
	if shown := sideBySide("read_uncommitted\n"+without, "read_committed\n"+with); !strings.Contains(guide(t), shown) {
		t.Errorf("the guide should show\n%s", shown)
	}
}

// transfers lists what kcat reads, and the balances of a consumer that adds it up.
func transfers(t *testing.T, name, isolation string) string {
	t.Helper()
	var text strings.Builder
	balances := map[string]int{}
	for _, r := range kcat(t, name, "-X", "isolation.level="+isolation) {
		var m struct {
			Type      string
			Data, Old []struct {
				Name    string
				Balance int `json:",string"`
			}
		}
		must(t, json.Unmarshal([]byte(*r.Payload), &m))
		amount := m.Data[0].Balance
		if m.Old != nil {
			amount -= m.Old[0].Balance
		}
		balances[m.Data[0].Name] += amount
		fmt.Fprintf(&text, "offset %d  gsn %s  %s %s %+4d\n", r.Offset, path.Base(r.header("tidemark.id")), m.Type, m.Data[0].Name, amount)
	}
	return fmt.Sprintf("%sann %d, bob %d\n", text.String(), balances["ann"], balances["bob"])
}

// sideBySide puts each of the right lines beside the left one of the same offset.
func sideBySide(left, right string) string {
	var text strings.Builder
	for line := range strings.Lines(left) {
		beside, rest, _ := strings.Cut(right, "\n")
		if strings.HasPrefix(line, "offset") && line != beside+"\n" {
			beside, rest = "", right
		}
		text.WriteString(strings.TrimRight(fmt.Sprintf("%-40s%s", strings.TrimSpace(line), beside), " ") + "\n")
		right = rest
	}
	return text.String()
}

func hasOpenTransaction(ctx context.Context, client *kgo.Client, name string) bool {
	admin := kadm.NewClient(client)
	stable, err1 := admin.ListCommittedOffsets(ctx, name)
	end, err2 := admin.ListEndOffsets(ctx, name)
	return err1 == nil && err2 == nil && stable[name][0].Offset < end[name][0].Offset
}

// relayToKafka returns an address that leads to the broker. A request to end a
// transaction is lost unless mayEnd allows it.
func relayToKafka(t *testing.T, mayEnd func() bool) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { listener.Close() })
	// The broker names itself in its answers, which would lead the client past us.
	onTheWire := func(addr string) []byte {
		parsed := netip.MustParseAddrPort(addr)
		return binary.BigEndian.AppendUint32([]byte(parsed.Addr().String()), uint32(parsed.Port()))
	}
	brokers, ours := onTheWire(kafka.Addr), onTheWire(listener.Addr().String())
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			broker, err := net.Dial("tcp", kafka.Addr)
			if err != nil {
				client.Close()
				continue
			}
			go passFrames(client, broker, func(answer []byte) []byte { return bytes.ReplaceAll(answer, brokers, ours) })
			go passFrames(broker, client, func(request []byte) []byte {
				if kmsg.Key(binary.BigEndian.Uint16(request[4:])) == kmsg.EndTxn && !mayEnd() {
					return nil
				}
				return request
			})
		}
	}()
	return listener.Addr().String()
}

// passFrames copies Kafka's messages, each with its four bytes of length.
func passFrames(to, from net.Conn, edit func([]byte) []byte) {
	defer to.Close()
	for {
		var length [4]byte
		if _, err := io.ReadFull(from, length[:]); err != nil {
			return
		}
		frame := append(length[:], make([]byte, binary.BigEndian.Uint32(length[:]))...)
		if _, err := io.ReadFull(from, frame[4:]); err != nil {
			return
		}
		if _, err := to.Write(edit(frame)); err != nil {
			return
		}
	}
}
