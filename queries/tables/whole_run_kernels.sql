-- Kernel totals with their classes, for findings on a file that shows no engines. Empty otherwise.
SELECT name, class, library, count, total_ns FROM bare_totals JOIN kernel_classes USING (name)
