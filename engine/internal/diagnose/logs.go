package diagnose

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/reckon-cd/reckon/engine/internal/secrets"
	"github.com/reckon-cd/reckon/store/model"
)

const (
	// logLines and logBytes bound what is kept of a log.
	logLines = 50
	logBytes = 8 << 10
	// maskedBytes is how much of a log is masked before it is cut, so that the cut leaves no part of a secret.
	maskedBytes = 1 << 20
	// logTimeout leaves time for the other symptoms if the kubelet does not answer.
	logTimeout = 3 * time.Second
)

// maskAndReadLog masks the message of a new symptom, and reads the log of one that is due to have it read.
func (x *examination) maskAndReadLog(ctx context.Context, s *Symptom, e evidence) error {
	known, isKnown := x.Known[s.Fingerprint]
	wantsLog := x.KeepLogs && s.logRef.Pod != "" && (!isKnown || known.wantsLog(s.run()))
	if isKnown && !wantsLog || !isKnown && s.isOver() {
		// The tracker keeps the message that it has, and ignores a crash that was over before it was seen.
		s.Message = ""
		return nil
	}

	values, err := x.secretValues(ctx, e, s.Pod)
	if err != nil {
		return err
	}
	s.Message = model.Clip(secrets.RedactParts(s.Message, values))
	if wantsLog {
		s.Log = new(cutLog(secrets.RedactParts(x.readLog(ctx, s), values)))
	}
	return nil
}

// readLog returns a note in place of a log that cannot be read, since the cause is worth recording without it.
func (x *examination) readLog(ctx context.Context, s *Symptom) string {
	ctx, cancel := context.WithTimeout(ctx, logTimeout)
	defer cancel()

	var log tail
	err := x.Conn.CopyLog(ctx, s.logRef, logLines, &log)
	if bytes.HasPrefix(log, []byte("unable to retrieve container logs for ")) {
		// The kubelet sends this in place of the log, with a status of OK.
		err = errors.New("its container has been removed")
	}
	if err != nil {
		s.LogFailed = true
		return "(the log could not be read: " + err.Error() + ")\n"
	}
	if s.output != "" {
		return string(log) + "(the command printed: " + strings.TrimSpace(s.output) + ")\n"
	}
	return string(log)
}

// tail keeps the last maskedBytes that are written to it.
type tail []byte

func (t *tail) Write(data []byte) (int, error) {
	*t = append(*t, data...)
	*t = (*t)[max(0, len(*t)-maskedBytes):]
	return len(data), nil
}

// cutLog returns the end of a text, within the limits of a log.
func cutLog(text string) string {
	lines := slices.Collect(strings.Lines(strings.ToValidUTF8(text, "\uFFFD")))
	text = strings.Join(lines[max(0, len(lines)-logLines):], "")
	// The cut may fall inside a character.
	return strings.ToValidUTF8(text[max(0, len(text)-logBytes):], "")
}

// secretValues returns those of the application's objects, and those of the Secrets that a pod uses.
func (x *examination) secretValues(ctx context.Context, e evidence, podName string) ([]string, error) {
	values, err := x.Secrets()
	if err != nil {
		return nil, err
	}
	values = slices.Concat(values, secrets.Values(e.object))

	i := slices.IndexFunc(e.pods, func(pod corev1.Pod) bool { return pod.Name == podName })
	if i < 0 {
		return values, nil
	}
	for _, name := range secretsOf(e.pods[i]) {
		data, err := x.Conn.Values(ctx, model.ResourceKey{Kind: "Secret", Namespace: e.pods[i].Namespace, Name: name})
		// A Secret that reckon may not read is not known to it.
		if err != nil && !apierrors.IsForbidden(err) {
			return nil, err
		}
		values = slices.AppendSeq(values, maps.Values(data))
	}
	return values, nil
}

// secretsOf names the Secrets that a pod mounts or takes variables from.
func secretsOf(pod corev1.Pod) (names []string) {
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		for _, variable := range container.Env {
			if from := variable.ValueFrom; from != nil && from.SecretKeyRef != nil {
				names = append(names, from.SecretKeyRef.Name)
			}
		}
		for _, from := range container.EnvFrom {
			if from.SecretRef != nil {
				names = append(names, from.SecretRef.Name)
			}
		}
	}
	for _, volume := range pod.Spec.Volumes {
		if volume.Secret != nil {
			names = append(names, volume.Secret.SecretName)
		}
		if volume.Projected == nil {
			continue
		}
		for _, source := range volume.Projected.Sources {
			if source.Secret != nil {
				names = append(names, source.Secret.Name)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
