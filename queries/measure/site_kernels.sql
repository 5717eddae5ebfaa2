-- Each kernel that ran at each step of $engine, with what its name says. One row per site.
-- needs: sites, kernel_classes
SELECT site, step, name, coalesce(class, 'other') AS class, coalesce(library, 'other') AS library, precision
FROM sites LEFT JOIN kernel_classes USING (name)
WHERE engine = $engine
ORDER BY site
