package quality

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"connectrpc.com/connect"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/run"
)

// The codes of an answer.
const (
	CodeReady         = "ready"
	CodeWaiting       = "waiting"
	CodeNeedsOperator = "needs_operator"
	CodeNever         = "never"
)

var codesByGravity = []string{CodeReady, CodeWaiting, CodeNeedsOperator, CodeNever}

const pollPeriod = 50 * time.Millisecond

// Ready implements the API.
func (q *quality) Ready(ctx context.Context, request *tidemarkv1.ReadyRequest) (*tidemarkv1.ReadyResponse, error) {
	qn, err := parseQuestion(request)
	if err != nil {
		return nil, connect.NewError(connect.CodeInvalidArgument, err)
	}
	deadline := time.Now().Add(qn.wait)
	for {
		answer, err := q.answer(ctx, qn)
		if err != nil {
			return nil, err
		}
		if answer.GetReady() {
			q.declarations.add(qn, micros(answer.GetWatermark()))
		}
		// A late row may come at any moment, and be judged by any replica.
		if answer.GetReady() && q.expectsLateRows(qn.tables) {
			if err := q.declarations.flush(ctx, q.journal); err != nil {
				answer.Ready, answer.Code, answer.Reason = false, CodeWaiting, "the answer cannot be recorded: "+err.Error()
			}
		}
		left := time.Until(deadline)
		if answer.GetReady() || answer.GetCode() == CodeNever || left <= 0 {
			return answer, nil
		}
		if err := run.Sleep(ctx, min(left, pollPeriod)); err != nil {
			return nil, err
		}
	}
}

// verdict builds an answer, keeping the gravest objection.
type verdict struct {
	question
	stage stage
	// starts is where partitions begin, for the stage kafka, or where they did for a subscription.
	starts    offsets
	answer    *tidemarkv1.ReadyResponse
	watermark change.Micros
	from      change.Micros
	bySource  map[*source]change.Micros
	unproved  []stretch
	// letters has the dead letters that are listed.
	letters map[*tidemarkv1.DeadLetter]bool
}

func (v *verdict) object(code, source, format string, args ...any) {
	a := v.answer
	if slices.Index(codesByGravity, code) > slices.Index(codesByGravity, a.GetCode()) {
		a.Code, a.Reason = code, fmt.Sprintf(format, args...)
	}
	if source != "" && !slices.Contains(a.GetBlockingSources(), source) {
		a.BlockingSources = append(a.BlockingSources, source)
	}
}

func (q *quality) answer(ctx context.Context, qn question) (*tidemarkv1.ReadyResponse, error) {
	v := &verdict{
		question: qn, watermark: forever, from: qn.since, bySource: map[*source]change.Micros{},
		answer: &tidemarkv1.ReadyResponse{Code: CodeReady, Reason: "every change of the period is proved to be in " + qn.stage, Until: timestamp(qn.until)},
	}
	if !q.started.Load() {
		v.object(CodeWaiting, "", "quality is starting")
		return v.answer, nil
	}
	if v.stage = q.stage(ctx, qn.stage); qn.stage == stageKafka {
		v.starts, v.stage.err = q.offsets.starts(ctx, q.topicsOf(qn.tables))
	} else if v.stage.subscription != nil {
		v.starts, v.letters = v.stage.starts(), map[*tidemarkv1.DeadLetter]bool{}
	}
	q.mu.RLock()
	defer q.mu.RUnlock()
	for _, err := range []error{q.staleness(), v.stage.err} {
		if err != nil {
			v.object(CodeWaiting, "", "%v", err)
		}
	}
	for _, text := range qn.tables {
		sc, err := q.scope(text)
		if err != nil {
			return nil, connect.NewError(connect.CodeInvalidArgument, fmt.Errorf("table: %w", err))
		}
		if err := q.refusal(sc); err != nil {
			return nil, err
		}
		q.judge(v, sc)
	}
	return q.conclude(v), nil
}

// refusal returns why there can be no answer about a scope, or nil.
func (q *quality) refusal(sc *scope) error {
	unknown := !sc.exists && len(q.sources) > 0 && !slices.ContainsFunc(sc.feeds, func(f feed) bool { return f.source.unheard() })
	switch {
	case unknown && sc.shard.Table != "":
		return connect.NewError(connect.CodeNotFound, fmt.Errorf("table: %s", sc.askByLogicalName()))
	case unknown:
		return connect.NewError(connect.CodeNotFound, fmt.Errorf("table: no source captures a table named %s", sc.pattern))
	case sc.exists && sc.shard.Table != "": // "ready" would be taken to cover it
		return connect.NewError(connect.CodeInvalidArgument, fmt.Errorf("table: %s matches only some logical names: %s", sc.pattern, sc.askByLogicalName()))
	default:
		return nil
	}
}

func (sc *scope) askByLogicalName() string {
	return fmt.Sprintf("%s is a shard of %s, so ask for that", sc.shard, sc.logical)
}

func (q *quality) expectsLateRows(tables []string) bool {
	q.mu.RLock()
	defer q.mu.RUnlock()
	return slices.ContainsFunc(tables, func(text string) bool {
		sc, err := q.scope(text)
		return err == nil && sc.window > 0
	})
}

func (q *quality) topicsOf(tables []string) (topics []string) {
	q.mu.RLock()
	defer q.mu.RUnlock()
	for _, text := range tables {
		if sc, err := q.scope(text); err == nil { // the caller reports a bad pattern
			for _, f := range sc.feeds {
				topics = append(topics, f.topics...)
			}
		}
	}
	slices.Sort(topics)
	return slices.Compact(topics)
}

func (q *quality) judge(v *verdict, sc *scope) {
	if sc.shard.Table != "" {
		v.object(CodeWaiting, "", "%s", sc.askByLogicalName())
	}
	if !sc.exists || len(sc.feeds) == 0 {
		v.object(CodeWaiting, "", "no source has reported %s yet", sc.pattern)
	}
	needed := v.until + microsIn(sc.window)
	if v.stage.name == stageMirror {
		q.judgeMirrors(v, sc)
	} else if v.stage.subscription != nil {
		v.judgeSubscription(sc)
	}
	for _, f := range sc.feeds {
		s := f.source
		watermark := v.stage.watermarkOf(f, sc.tables)
		if earlier, seen := v.bySource[s]; !seen || watermark < earlier {
			v.bySource[s] = watermark
		}
		v.watermark = min(v.watermark, watermark)
		if s.paused() && s.published.watermark() < needed {
			v.object(CodeNeedsOperator, s.name, "source %s is paused, and has reached %s; run `tidemark source resume %[1]s`", s.name, showTime(s.published.watermark()))
		}
		if len(s.periods) == 0 && s.published.retired() == 0 {
			v.object(CodeWaiting, s.name, "source %s has not reported yet", s.name)
			continue
		}
		q.judgeCoverage(v, sc, f, needed)
		copied := q.judgeSnapshots(v, sc, f, needed)
		// An incident is stored before any watermark passes it, and none moves under the lock.
		q.judgeIncidents(v, sc, f, needed, copied)
		if v.stage.subscription != nil {
			v.judgeLetters(sc, f, max(needed, copied))
		}
		if watermark < needed {
			v.object(CodeWaiting, s.name, "%s", v.lag(sc, s, watermark, needed))
		}
		if v.stage.name == stageMirror {
			v.judgePartials(f, sc.tables, needed)
		}
	}
}

func (v *verdict) lag(sc *scope, s *source, watermark, needed change.Micros) string {
	stage := v.stage.name
	if s.published.watermark() < needed {
		if s.published.retired() != 0 {
			return showTime(needed) + " is in the future"
		}
		stage, watermark = stageCapture, s.published.watermark()
	}
	reason := fmt.Sprintf("source %s has reached %s in the stage %s", s.name, showTime(watermark), stage)
	if sc.window > 0 {
		reason += fmt.Sprintf(", and %s waits %s for late rows", sc.pattern, sc.window)
	}
	return reason
}

func (q *quality) judgeCoverage(v *verdict, sc *scope, f feed, needed change.Micros) {
	s := f.source
	var expired change.Micros
	if v.stage.name == stageHistory {
		expired = q.expiry.upTo(s.name, sc.keeps)
	} else if v.stage.name != stageCapture && v.stage.name != stageMirror {
		topics := v.stage.topicsOf(f)
		for p, marks := range s.marks {
			if slices.Contains(topics, p.topic) { // a group has no starts: it keeps what it has read
				expired = max(expired, change.Micros(marks.GetDroppedUpTo()), deletedUpTo(marks, v.starts[p]))
			}
		}
	}
	// Whatever a source once failed to capture, it has no change after its retirement.
	if retired := s.published.retired(); retired != 0 && cmp.Or(v.since, v.until) > retired {
		if f.since = min(f.since, retired+1); f.end != forever {
			f.since, f.end = retired+1, forever
		}
	}
	first := v.since
	if first == 0 {
		first, v.from = v.until, max(v.from, f.since, expired+1)
	}
	switch {
	case first < f.since:
		v.object(CodeNever, s.name, "source %s has captured %s only since %s", s.name, sc.pattern, showTime(f.since))
	case needed >= f.end:
		v.object(CodeNever, s.name, "source %s stopped capturing %s at %s", s.name, sc.pattern, showTime(f.end))
	case first <= expired:
		v.object(CodeNever, s.name, "the changes of %s up to %s have expired from %s", sc.pattern, showTime(expired), v.stage.name)
	}
}

func (q *quality) conclude(v *verdict) *tidemarkv1.ReadyResponse {
	a := v.answer
	a.Ready, a.Since = a.GetCode() == CodeReady, timestamp(v.from)
	if v.watermark != forever {
		a.Watermark = timestamp(v.watermark)
	}
	if a.GetReady() && len(a.GetExceptions()) > 0 {
		a.Reason += ", apart from the acknowledged exceptions"
	}
	if v.listUnproved(); a.GetReady() && a.GetUnprovedCount() > 0 {
		last := a.GetUnproved()[len(a.GetUnproved())-1]
		a.Reason += fmt.Sprintf("; after changes that had to be healed, the instants from %s until %s stay unproved", showTime(micros(last.GetFirstTime())), showTime(micros(last.GetHealedTime())))
		if a.GetUnprovedCount() > 1 {
			a.Reason += fmt.Sprintf(", as do %d earlier stretches", a.GetUnprovedCount()-1)
		}
	}
	for _, s := range q.sources {
		watermark, feeds := v.bySource[s]
		if !feeds {
			continue
		}
		if retired := s.published.retired(); a.GetReady() && retired != 0 && retired < v.until {
			a.Reason += fmt.Sprintf("; source %s is retired", s.name)
		}
		for _, st := range builtInStages {
			a.Stages = append(a.Stages, st.status(s, st.watermark(s, nil), nil))
		}
		if v.stage.committed != nil || v.stage.name == stageMirror {
			a.Stages = append(a.Stages, v.stage.status(s, watermark, nil))
		}
	}
	return a
}

func showTime(m change.Micros) string {
	if m == 0 {
		return "no instant"
	}
	return m.Time().Format(time.RFC3339Nano)
}
