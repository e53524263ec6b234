package ingest

import (
	"errors"
	"io"
	"slices"

	"github.com/tidemark-cdc/tidemark/services/internal/platform/mysql"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog"
)

// rotationSlack is how many seconds may lie between the end of a file and the
// creation of the next, where only that tells it from a namesake.
const rotationSlack = 60

type fileLog struct{ *binlog.File }

func (fileLog) Live() bool { return false }
func (l fileLog) Close()   { _ = l.File.Close() }

// chain reads copies of files wherever it has them, and the server otherwise.
// It goes from one to the next only where it can tell that nothing lies between.
type chain struct {
	log
	logs *logs
	// at is the last place read, which a log just opened does not have yet.
	at binlog.Place
	// ending is set once the present file has said that it ends.
	ending *ending
	// joint is set until the next file has shown that it follows this one.
	joint *ending
	// gtids is all that was read, where the file was read from its start.
	gtids *binlog.GTIDSet
	// skipTo is where to go on in the server's file, after a copy that stops short.
	skipTo uint64
}

// ending is how a file ended.
type ending struct {
	file, next string
	time       uint32
	// rotated says that the server went straight on, and closed that the file is whole.
	rotated, closed bool
}

func (l *logs) openChain(from binlog.Place) (log, error) {
	c := &chain{logs: l}
	var err error
	if i := slices.IndexFunc(l.copies, func(h FileHead) bool {
		return h.Name == from.File && h.Created == from.Created
	}); i >= 0 {
		c.log, err = openCopy(&l.copies[i])
	} else {
		c.log, err = l.dump(from.Position)
	}
	return c, err
}

func openCopy(h *FileHead) (log, error) {
	file, err := h.open()
	if err != nil {
		return nil, damaged(err)
	}
	return fileLog{file}, nil
}

func (c *chain) Place() *binlog.Place { return &c.at }

func (c *chain) Next(e *binlog.Event) error {
	for {
		if c.ending != nil {
			if err := c.followEnding(); err != nil {
				return err
			}
		}
		err := c.log.Next(e)
		switch place := c.log.Place(); {
		case !c.Live() && (errors.Is(err, io.EOF) || errors.Is(err, binlog.ErrCut)):
			if err := c.followShortCopy(err); err != nil {
				return err
			}
		case err != nil:
			return err
		case place.File == "": // the server names the file that it will send
		case c.skipTo > 0 && place.File == c.at.File && (place.Offset < c.skipTo || place.Offset == c.skipTo && !isHeartbeat(e)):
		default:
			c.at, c.skipTo = *place, 0
			return c.note(e)
		}
	}
}

// note follows what shows whether two files belong together.
func (c *chain) note(e *binlog.Event) error {
	switch {
	case e.Type == binlog.RotateEvent && e.Timestamp != 0:
		c.ending = &ending{file: c.at.File, next: binlog.NextFile(e), time: e.Timestamp, rotated: true, closed: true}
	case e.Type == binlog.StopEvent:
		c.ending = &ending{file: c.at.File, next: nextName(c.at.File), time: e.Timestamp, closed: true}
	case listsGTIDs(e):
		previous, err := binlog.PreviousGTIDs(e)
		if err == nil && c.joint != nil {
			err = c.checkJoint(previous)
		}
		c.gtids, c.joint = previous, nil
		return damaged(err)
	case opensTransaction(e) && c.gtids != nil:
		var commit binlog.Commit
		if commit.Parse(e) != nil || commit.GTID.Anonymous() {
			c.gtids = nil
		} else {
			c.gtids.Add(commit.GTID)
		}
	}
	return nil
}

func (c *chain) checkJoint(previous *binlog.GTIDSet) error {
	j, proved := c.joint, c.gtids != nil && !c.gtids.Empty()
	switch {
	case proved && (!previous.Contains(c.gtids) || !c.gtids.Contains(previous)):
		return lost("%s does not follow the copy of %s: it comes after the GTIDs %s, and that ends with %s", c.at.File, j.file, previous, c.gtids)
	case !proved && !j.closed:
		return lost("the copy of %s does not end as a closed file does, so changes may be missing from its end", j.file)
	case !proved && !j.fits(c.at.Created):
		return lost("%s does not follow %s: it was created at another time", c.at.File, j.file)
	}
	return nil
}

func (j *ending) fits(created uint32) bool {
	apart := int64(created) - int64(j.time)
	return apart >= -rotationSlack && (apart <= rotationSlack || !j.rotated)
}

// followEnding goes on to the next file, if that is not on the same connection.
func (c *chain) followEnding() error {
	j := c.ending
	c.ending = nil
	// Copies are in order, so the first that fits is the nearest.
	i := slices.IndexFunc(c.logs.copies, func(h FileHead) bool { return h.Name == j.next && j.fits(h.Created) })
	if i < 0 {
		i = slices.IndexFunc(c.logs.copies, func(h FileHead) bool { return h.Name == j.next && c.logs.connect == nil })
	}
	switch {
	case i >= 0:
		c.joint = j
		return c.switchTo(openCopy(&c.logs.copies[i]))
	case c.Live():
		return nil
	case c.logs.connect == nil && c.atLastCopy():
		return io.EOF
	case c.logs.connect == nil:
		return lost("%s is missing from the files", j.next)
	}
	files, _, err := c.logs.index()
	if err != nil {
		return err
	}
	if !hasFile(files, j.next) {
		return lost("%s follows the copy of %s, and neither the server nor the archive has it", j.next, j.file)
	}
	if same, err := c.onServer(files); err != nil {
		return err
	} else if !same && hasFile(files, j.file) {
		return lost("the server's log was begun anew after the copy of %s, so its %s is not the file that followed", j.file, j.next)
	}
	c.joint = j
	return c.switchTo(c.logs.dump(startOf(j.next).Position))
}

// followShortCopy goes on from a copy that was taken while its file was being
// written, or of a file that a crash ended.
func (c *chain) followShortCopy(end error) error {
	if c.logs.connect == nil && c.atLastCopy() {
		return io.EOF
	}
	if c.logs.connect != nil {
		files, _, err := c.logs.index()
		if err != nil {
			return err
		}
		if same, err := c.onServer(files); err != nil {
			return err
		} else if same {
			c.skipTo = c.at.Offset
			return c.switchTo(c.logs.dump(c.at.Position))
		}
	}
	if errors.Is(end, binlog.ErrCut) {
		return end
	}
	c.ending = &ending{file: c.at.File, next: nextName(c.at.File), time: c.at.Created}
	return nil
}

func (c *chain) atLastCopy() bool {
	last := c.logs.copies[len(c.logs.copies)-1]
	return last.Name == c.at.File && last.Created == c.at.Created
}

// onServer reports whether the server has the very file that is being read.
func (c *chain) onServer(files []mysql.File) (bool, error) {
	if !hasFile(files, c.at.File) {
		return false, nil
	}
	in, err := c.logs.dump(startOf(c.at.File).Position)
	if err != nil {
		return false, err
	}
	defer in.Close()
	for e := new(binlog.Event); in.Place().File == ""; {
		if err := in.Next(e); err != nil {
			return false, err
		}
	}
	return in.Place().Created == c.at.Created, nil
}

func (c *chain) switchTo(next log, err error) error {
	if err == nil {
		c.Close()
		c.log = next
	}
	return err
}

func nextName(file string) string {
	return numbered(file, mysql.Position{File: file}.FileNumber()+1)
}
