package snapshot

import "time"

const (
	// aim is how long a statement should take, and slow is too long.
	aim, slow = 100 * time.Millisecond, 400 * time.Millisecond
	// firstRows is asked of a table whose speed is not yet known.
	firstRows = 1024
	growth    = 4
	// maxPaced bounds the tables whose pace is remembered.
	maxPaced = 64
)

// pace learns how many rows of each table make a short statement and fit a chunk.
type pace map[*Table]*stride

type stride struct {
	rows     int
	rowBytes int
}

func (p *pace) of(t *Table) *stride {
	s := (*p)[t]
	if s == nil {
		if *p == nil || len(*p) >= maxPaced {
			*p = pace{}
		}
		s = &stride{rows: firstRows, rowBytes: t.rowBytes}
		(*p)[t] = s
	}
	return s
}

// next leaves some room, as the rows that do not fit were sent in vain.
func (s *stride) next(limit Limit) int {
	return max(1, min(s.rows, limit.Rows, limit.Bytes/(s.rowBytes+s.rowBytes/16+1)))
}

func (s *stride) learn(asked int, got *Chunk, took time.Duration, overflowed bool) {
	if got.Rows > 0 {
		s.rowBytes = len(got.Data) / got.Rows
	}
	inTime := int(int64(got.Rows) * int64(aim) / int64(took+1))
	switch {
	case took > slow:
		s.rows = max(1, inTime, asked/(growth*growth*growth))
	case overflowed:
		s.rows = max(1, got.Rows)
	case took > aim:
		// A busy server takes this long whatever is asked.
		s.rows = max(inTime, min(asked, firstRows/growth))
	case got.Rows == asked:
		s.rows = max(s.rows, min(growth*asked, inTime))
	}
}
