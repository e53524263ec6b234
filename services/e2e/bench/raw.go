package main

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"sync/atomic"
	"time"

	"github.com/go-mysql-org/go-mysql/client"
	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
	"golang.org/x/sync/errgroup"

	"github.com/tidemark-cdc/tidemark/services/e2e/testbed"
	platform "github.com/tidemark-cdc/tidemark/services/internal/platform/mysql"
)

// drainRaw reads the binlog's packets and checks their checksums, decoding
// nothing. No reader of the replication protocol can be much faster.
func drainRaw(ctx context.Context, t *trial) (result, error) {
	if t.source.isSnapshot() {
		return drainBySelecting(ctx, t)
	}
	launched := time.Now()
	conn, err := client.ConnectWithContext(ctx, t.source.Addr, testbed.CaptureUser, t.source.CapturePassword, "", stallLimit)
	if err != nil {
		return result{}, err
	}
	defer conn.Close()
	pids := map[string]int{rawSide: os.Getpid(), "mysqld": t.source.PID()}
	before, err := usageOf(pids)
	if err != nil {
		return result{}, err
	}
	if err := requestDump(conn); err != nil {
		return result{}, err
	}
	began := time.Now()
	rowEvents, err := readDump(conn)
	if err != nil {
		return result{}, err
	}
	r, err := t.rawResult(launched, began, pids, before)
	return r, errors.Join(err, expectCount("row events", rowEvents, t.source.binlog.RowEvents))
}

func requestDump(conn *client.Conn) error {
	if _, err := conn.Execute("SET @source_binlog_checksum = 'CRC32'"); err != nil {
		return err
	}
	const packetHeader, firstPosition, serverID = 4, 4, 1
	request := append(make([]byte, packetHeader), mysql.COM_BINLOG_DUMP)
	request = binary.LittleEndian.AppendUint32(request, firstPosition)
	request = binary.LittleEndian.AppendUint16(request, replication.BINLOG_DUMP_NON_BLOCK)
	request = binary.LittleEndian.AppendUint32(request, serverID)
	conn.ResetSequence()
	return conn.WritePacket(append(request, firstBinlog...))
}

func readDump(conn *client.Conn) (rowEvents int64, err error) {
	var packet []byte
	for {
		if packet, err = conn.ReadPacketReuseMem(packet[:0]); err != nil {
			return 0, err
		}
		switch packet[0] {
		case mysql.EOF_HEADER:
			return rowEvents, nil
		case mysql.ERR_HEADER:
			return 0, fmt.Errorf("dump the binlog: %w", conn.HandleErrorPacket(packet))
		}
		event, checksum := packet[1:len(packet)-crc32.Size], packet[len(packet)-crc32.Size:]
		if crc32.ChecksumIEEE(event) != binary.LittleEndian.Uint32(checksum) {
			return 0, errors.New("a binlog event fails its checksum")
		}
		const typeOffset = 4
		if kind := replication.EventType(event[typeOffset]); kind >= replication.WRITE_ROWS_EVENTv2 && kind <= replication.DELETE_ROWS_EVENTv2 {
			rowEvents++
		}
	}
}

// drainBySelecting selects all the tables at once, each in one statement, and only counts the rows.
func drainBySelecting(ctx context.Context, t *trial) (result, error) {
	pids := map[string]int{rawSide: os.Getpid(), "mysqld": t.source.PID()}
	before, err := usageOf(pids)
	if err != nil {
		return result{}, err
	}
	began := time.Now()
	var rows atomic.Int64
	var readers errgroup.Group
	for table := range tables {
		readers.Go(func() error {
			count, err := countSelected(ctx, t.source, tableName(table))
			rows.Add(count)
			return err
		})
	}
	if err := readers.Wait(); err != nil {
		return result{}, err
	}
	r, err := t.rawResult(began, began, pids, before)
	return r, errors.Join(err, expectCount("rows", rows.Load(), t.source.binlog.Changes))
}

func countSelected(ctx context.Context, s *source, table string) (rows int64, err error) {
	conn, err := platform.Connect(ctx, platform.Config{Address: s.Addr, User: testbed.CaptureUser, Password: s.CapturePassword})
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	selected, err := conn.Select("SELECT * FROM "+table, stallLimit)
	if err != nil {
		return 0, err
	}
	for ; ; rows++ {
		if row, err := selected.Next(); row == nil {
			return rows, err
		}
	}
}

func (t *trial) rawResult(launched, began time.Time, pids map[string]int, before map[string]testbed.Usage) (r result, err error) {
	r = result{elapsed: time.Since(began), withStartUp: time.Since(launched)}
	r.rate = float64(t.source.binlog.Changes) / r.elapsed.Seconds()
	if r.usage, err = usageSince(pids, before); err != nil {
		return result{}, err
	}
	r.usage[rawSide] = testbed.Usage{CPU: r.usage[rawSide].CPU} // our peak memory is not the reader's
	return r, nil
}
