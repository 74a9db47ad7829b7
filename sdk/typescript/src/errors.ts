/** The function was not run now. The message is written for a model to read. */
export class CameleerError extends Error {}

/** The call is denied, switched off, invalid or over a limit, or the same call still runs. */
export class Refused extends CameleerError {}

/** The call waits for a person. Make it again later. */
export class ApprovalRequired extends CameleerError {
  handle: string;

  constructor(message: string, handle: string) {
    super(message);
    this.handle = handle;
  }
}

/** The same call has had its effect, and its result is lost. */
export class AlreadyDone extends CameleerError {}

/** Cameleer gave no answer. */
export class Unreachable extends CameleerError {}

/** Throw it to say that a function has failed before its effect, so that it may be tried again. */
export class NoEffect extends Error {}
