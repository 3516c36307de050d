package health

import "regexp"

var (
	// number matches a word that starts with a digit, as counts, times, durations and addresses do, and what is before
	// it. A digit within a name such as db-1 does not match.
	number = regexp.MustCompile(`(?i)((?:status|code|http|error):? |^|[\s(\[="'>#,])(\d(?:[\w.:+/-]*\w)?)`)
	// httpFailure matches a number that says what went wrong, and that stays the same from one attempt to the next.
	httpFailure = regexp.MustCompile(`(?i)^[a-z]+:? [45]\d\d$`)
	requestID   = regexp.MustCompile(`(?i)\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b`)
)

// withoutNumbers replaces the counts, times and request ids in a controller's message by a #. Each new message is a
// new row of history, and a controller that retries may write new numbers every few seconds.
func withoutNumbers(message string) string {
	message = requestID.ReplaceAllString(message, "#")
	return number.ReplaceAllStringFunc(message, func(match string) string {
		if httpFailure.MatchString(match) {
			return match
		}
		return number.ReplaceAllString(match, "$1#")
	})
}
