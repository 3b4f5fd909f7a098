import type { ComponentChildren } from 'preact';
import { useLayoutEffect, useRef } from 'preact/hooks';
import { LONGEST_REASON } from '../../cluster/audit.ts';

interface DialogProps {
  title: string;
  /** Gets the value of the button that closed it; Escape gives none. */
  onClose: (value: string) => void;
  children: ComponentChildren;
}

/** The browser keeps the focus inside, and gives it back afterwards. */
export function Dialog({ title, onClose, children }: DialogProps) {
  const dialog = useRef<HTMLDialogElement>(null);
  useLayoutEffect(() => dialog.current?.showModal(), []);
  return (
    <dialog ref={dialog} aria-label={title} onClose={(event) => onClose(event.currentTarget.returnValue)}>
      <form method="dialog">
        <h2>{title}</h2>
        {children}
      </form>
    </dialog>
  );
}

export function Confirmation({
  action,
  onClose,
}: {
  action: { title: string; warning?: string };
  onClose: (yes: boolean, reason?: string) => void;
}) {
  const reason = useRef<HTMLInputElement>(null);
  return (
    <Dialog title={`${action.title}?`} onClose={(value) => onClose(value === 'yes', reason.current?.value)}>
      {action.warning && <p>{action.warning}</p>}
      <label>
        Reason, for the history
        <input ref={reason} maxLength={LONGEST_REASON} />
      </label>
      {/* Enter in the field presses the form's only submit button. */}
      <div class="buttons">
        <button type="button" onClick={(event) => event.currentTarget.closest('dialog')?.close()}>
          Go back
        </button>
        <button class={action.warning ? 'danger' : 'primary'} value="yes">
          {action.title}
        </button>
      </div>
    </Dialog>
  );
}
