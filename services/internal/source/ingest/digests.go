package ingest

import (
	"encoding/binary"
	"hash/crc32"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/services/internal/source/protect"
)

// Checkpoints recognise transactions by checksums. Under column rules none may cover
// a value in clear: whoever knows the rest of a row could try each PIN against it.

// digestFactor is FNV's prime, and part of the checkpoint's format.
const digestFactor = 0x100000001b3

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// fold adds a number to a digest.
func fold(digest, next uint64) uint64 { return digest*digestFactor + next }

// storedDigest is that of a whole transaction. Its first event has the GTID and the time, and no value.
func (t *openTransaction) storedDigest(policy *protect.Policy) uint64 {
	if policy.Active() {
		return t.firstDigest
	}
	return t.digest
}

// hasDigest reports whether storedDigest gave one, under any rules.
func (t *openTransaction) hasDigest(stored uint64) bool {
	return stored == t.digest || stored == t.firstDigest
}

// part describes the changes of a transaction so far.
type part struct {
	changes uint64
	// changesDigest covers their bytes, and rowSizes only the size of each row.
	changesDigest uint32
	rowSizes      uint64
}

// count enters changes, whose bytes in the log are data.
func (p *part) count(changes uint64, data []byte) {
	p.changes += changes
	p.changesDigest = crc32.Update(p.changesDigest, castagnoli, data)
}

func (p *part) stored(policy *protect.Policy) *tidemarkv1.UnfinishedTransaction {
	u := &tidemarkv1.UnfinishedTransaction{Changes: p.changes, RowSizes: p.rowSizes}
	if !policy.Active() {
		u.Digest = p.changesDigest
	} else if key := policy.Key(); key != nil {
		u.SealedDigest = key.Seal(binary.LittleEndian.AppendUint32(nil, p.changesDigest))
	}
	return u
}

// equals does without the digest if only one of the two runs has rules, as those change the text of notices.
func (p *part) equals(u *tidemarkv1.UnfinishedTransaction, policy *protect.Policy) bool {
	digest := u.GetDigest()
	if policy.Active() {
		digest = 0
		if opened, ok := policy.Key().Open(u.GetSealedDigest()); ok {
			digest = binary.LittleEndian.Uint32(opened)
		}
	}
	return p.changes == u.GetChanges() && p.rowSizes == u.GetRowSizes() && (digest == 0 || digest == p.changesDigest)
}
