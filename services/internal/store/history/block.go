package history

import (
	"encoding/binary"
	"math/bits"
	"time"

	"github.com/ClickHouse/ch-go/proto"

	"github.com/tidemark-cdc/tidemark/sdk/change"
)

// Block is rows for history, held by column. It is made to be reused.
type Block struct {
	source, database, table, shardDatabase, shardTable, host, file dictionaryColumn

	key, after, beforeMiddle, exact, statement, gtid  stringColumn
	epoch, gsn, uow, version, position, bytes         proto.ColUInt64
	beforePrefix, beforeSuffix, serverID, thread, row proto.ColUInt32
	loadedAt                                          proto.ColUInt32
	time, commitTime                                  proto.ColInt64
	op                                                proto.ColInt8
	keyChange                                         proto.ColBool

	definitions map[change.Version]*change.Table
	images      change.Images
}

// NewBlock returns an empty block.
func NewBlock() *Block {
	b := &Block{definitions: map[change.Version]*change.Table{}}
	b.Reset()
	return b
}

// Rows returns the number of changes added.
func (b *Block) Rows() int { return len(b.gsn) }

// Size returns about how many bytes the changes' rows and statements take.
func (b *Block) Size() int {
	return chunkSize * (len(b.key.full) + len(b.after.full) + len(b.beforeMiddle.full) + len(b.exact.full) + len(b.statement.full))
}

// Reset empties the block and keeps its memory.
func (b *Block) Reset() {
	b.columns().Reset()
	clear(b.definitions)
}

// Add appends a change.
func (b *Block) Add(c *change.Change) {
	b.source.add(c.Source)
	b.epoch, b.gsn, b.uow = append(b.epoch, c.Epoch), append(b.gsn, c.GSN), append(b.uow, c.UOW)
	b.time, b.commitTime = append(b.time, int64(c.Time)), append(b.commitTime, int64(c.CommitTime))
	b.op, b.keyChange = append(b.op, int8(c.Op)), append(b.keyChange, c.KeyChange)

	t := c.Table
	b.database.add(t.Name.Database)
	b.table.add(t.Name.Table)
	b.shardDatabase.add(t.Shard.Database)
	b.shardTable.add(t.Shard.Table)
	if n := len(b.version); !c.Op.IsNotice() && (n == 0 || b.version[n-1] != uint64(t.Version())) {
		b.definitions[t.Version()] = t
	}
	b.version = append(b.version, uint64(t.Version()))

	b.images.Render(c)
	before := b.images.Before
	prefix, suffix := sharedEnds(before, b.images.After)
	b.key.add(b.images.Key)
	b.after.add(b.images.After)
	b.beforePrefix, b.beforeSuffix = append(b.beforePrefix, uint32(prefix)), append(b.beforeSuffix, uint32(suffix))
	b.beforeMiddle.add(before[prefix : len(before)-suffix])
	b.exact.add(b.images.Exact)
	b.statement.add([]byte(c.Statement))

	o := &c.Origin
	b.gtid.add([]byte(o.GTID))
	b.host.add(o.Host)
	b.file.add(o.File)
	b.serverID, b.thread, b.row = append(b.serverID, o.ServerID), append(b.thread, o.Thread), append(b.row, o.Row)
	b.position, b.bytes = append(b.position, o.Position), append(b.bytes, o.Bytes)
}

// sharedEnds returns how many bytes a and b share at their start, and how many
// more at their end.
func sharedEnds(a, b []byte) (prefix, suffix int) {
	n := min(len(a), len(b))
	for ; prefix+8 <= n; prefix += 8 {
		if binary.LittleEndian.Uint64(a[prefix:]) != binary.LittleEndian.Uint64(b[prefix:]) {
			break
		}
	}
	for prefix < n && a[prefix] == b[prefix] {
		prefix++
	}
	for ; prefix+suffix+8 <= n; suffix += 8 {
		if differ := binary.LittleEndian.Uint64(a[len(a)-suffix-8:]) ^ binary.LittleEndian.Uint64(b[len(b)-suffix-8:]); differ != 0 {
			return prefix, suffix + bits.LeadingZeros64(differ)/8
		}
	}
	for prefix+suffix < n && a[len(a)-suffix-1] == b[len(b)-suffix-1] {
		suffix++
	}
	return prefix, suffix
}

// input returns the columns, stamped with the present time.
func (b *Block) input() proto.Input {
	now := uint32(time.Now().Unix())
	b.loadedAt = b.loadedAt[:0]
	for range b.Rows() {
		b.loadedAt = append(b.loadedAt, now)
	}
	return b.columns()
}

const opType = `Enum8('INSERT' = 1, 'UPDATE' = 2, 'DELETE' = 3, 'SNAPSHOT' = 4, 'DDL' = 5, 'TRUNCATE' = 6, 'STATEMENT' = 7, 'GAP' = 8)`

func (b *Block) columns() proto.Input {
	const instant = "DateTime64(6, 'UTC')"
	return proto.Input{
		{Name: "source", Data: &b.source},
		{Name: "epoch", Data: &b.epoch},
		{Name: "gsn", Data: &b.gsn},
		{Name: "uow", Data: &b.uow},
		{Name: "time", Data: typedColumn{&b.time, instant}},
		{Name: "commit_time", Data: typedColumn{&b.commitTime, instant}},
		{Name: "op", Data: typedColumn{&b.op, opType}},
		{Name: "key_change", Data: &b.keyChange},
		{Name: "database", Data: &b.database},
		{Name: "table", Data: &b.table},
		{Name: "shard_database", Data: &b.shardDatabase},
		{Name: "shard_table", Data: &b.shardTable},
		{Name: "table_version", Data: &b.version},
		{Name: "key", Data: &b.key},
		{Name: "after", Data: &b.after},
		{Name: "before_prefix", Data: &b.beforePrefix},
		{Name: "before_middle", Data: &b.beforeMiddle},
		{Name: "before_suffix", Data: &b.beforeSuffix},
		{Name: "exact", Data: &b.exact},
		{Name: "statement", Data: &b.statement},
		{Name: "gtid", Data: &b.gtid},
		{Name: "server_id", Data: &b.serverID},
		{Name: "host", Data: &b.host},
		{Name: "thread", Data: &b.thread},
		{Name: "file", Data: &b.file},
		{Name: "position", Data: &b.position},
		{Name: "row", Data: &b.row},
		{Name: "bytes", Data: &b.bytes},
		{Name: "loaded_at", Data: typedColumn{&b.loadedAt, "DateTime('UTC')"}},
	}
}
